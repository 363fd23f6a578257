/* Lists a file's extents on btrfs, which tells their generations only to root. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "wire/extents.h"

/* Adds a batch of `struct extent` from the offset `*cursor` on, and moves the cursor past them.
 * It fails for a file that btrfs overwrites in place, or reads without checking. */
int extents_list(int file, uint64_t *cursor, struct buffer *extents, struct error *err);
