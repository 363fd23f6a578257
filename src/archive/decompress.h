/* Unpacks gzip, zstd, xz or bzip2, whichever the first bytes say, and passes anything else on as it
 * is. Damage is ERR_INVALID, and a bomb ERR_TOO_LARGE. */
#pragma once

#include "base/flow.h"
#include "base/macros.h"

/* The output may be EXPANSION_FREE bytes, plus EXPANSION_FACTOR times the input. */
#define EXPANSION_FREE MIB(1024)
#define EXPANSION_FACTOR 100

struct decompressor;

struct decompressor *decompressor_new(struct byte_source packed);
void decompressor_free(struct decompressor *decompressor);
DEFINE_OWNED(decompressor, decompressor_free);

struct byte_source decompressor_source(struct decompressor *decompressor);
