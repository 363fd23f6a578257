/* Changes how much of the host's disk the loop file system takes.
 *
 * btrfs can grow at once, but shrinks only by moving data. So room is given back through a balloon:
 * a file inside that is allocated and never written. btrfs cannot use the balloon's blocks, so they
 * and only they are holes in the loop file. Each change is ordered so that this still holds for
 * btrfs's free blocks after a crash. */
#pragma once

#include "loopfs/btrfs.h"
#include "loopfs/loopfs.h"

/* The balloon changes by multiples of this. Each step has extents of its own, because btrfs frees
 * no part of an extent. */
#define BALLOON_STEP MIB(8)

/* Both leave out the balloon: the size is what is allocated on the host. */
int balloon_measure(const struct loopfs *fs, struct btrfs_space *space, struct error *err);
/* It comes within a step of `size`, or as near as the host's free room allows. */
int balloon_resize(const struct loopfs *fs, uint64_t size, struct error *err);

/* Puts the holes where the balloon is, and nowhere else. A restored backup has others. */
int balloon_repair(const struct loopfs *fs, struct error *err);
