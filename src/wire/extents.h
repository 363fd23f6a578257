/* How the launcher describes a file on btrfs to the daemon. */
#pragma once

#include <stdint.h>

/* A range of a file that has data. btrfs never overwrites an extent, and gives its place to another
 * only in a later generation, so the last three fields stand for the data itself. */
struct extent {
	uint64_t offset, length; /* in the file */
	uint64_t whole_length;   /* of what was written, of which this range may be only a part */
	uint64_t generation;     /* of the transaction that wrote it */
	uint64_t address;        /* of what was written */
	uint64_t skipped;        /* how much of what was written lies before this range */
};

#define EXTENTS_END UINT64_MAX /* the cursor after a file's last extent */
