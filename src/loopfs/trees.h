/* Runs coreutils on trees of files. Paths are relative to the folder `dir`. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

/* Counts a file with several links once. */
int trees_measure(int dir, const struct strings *paths, uint64_t *bytes, struct error *err);

/* Copies each to the same path under `target`, with its links, holes, owners and times. */
int trees_copy(int dir, const struct strings *paths, const char *target, struct error *err);
