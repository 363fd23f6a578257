/* Decides how large the loop file system should be. No I/O: the caller measures and resizes. */
#pragma once

#include "base/clock.h"
#include "loopfs/btrfs.h"

/* The free room that is kept inside. It has to last from a burst of writes until the next growth.
 */
#define HEADROOM MIB(1024)

/* The extremes of this period and of the one before. Zero is no history. */
struct sizing {
	int64_t period_ends;
	uint64_t lowest_level[2], highest_need[2];
};

/* Returns `space->size` unless a change is worth making. */
uint64_t sizing_decide(struct sizing *sizing, const struct btrfs_space *space, uint64_t host_free,
		       int64_t now);
