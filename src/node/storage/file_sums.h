/* The checksum of one file. Holes and zeros count alike, as they must after a backup. All of it
 * blocks, and returns -1 with errno set. */
#pragma once

#include "node/storage/extents.h"

/* Format 2 is the file's size plus a hash of each page that is not all zero. The sums of a file's
 * parts thus add up to its own, wherever it is cut. */
int file_sum(int file, uint64_t *sum);

/* The same sum, for which only those extents are read that the file `cache` in `dir` does not know.
 * The cache is brought up to date. It describes extents and no particular file, so any reflink can
 * use it, and one that is stale, damaged or missing costs only time. */
int file_sum_cached(int file, const struct extents *extents, int dir, const char *cache,
		    uint64_t *sum);

/* Starting from the file's size, each 64 KiB block that is not all zero is hashed, seeded with the
 * sum so far plus its offset. */
int file_sum_of_format_1(int file, uint64_t *sum);
