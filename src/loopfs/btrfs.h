/* What Airlock asks of a btrfs that has one device and mixed block groups. `root` is any open file
 * or folder in it. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Returns a descriptor of the mounted root. `place` is an open folder. */
int btrfs_mount(int device, int place, struct error *err);

/* In bytes. */
struct btrfs_space {
	uint64_t size;
	uint64_t used;    /* by files and metadata, or freed and not yet committed */
	uint64_t pending; /* reserved for what is still in the page cache */
};
int btrfs_measure(int root, struct btrfs_space *space, struct error *err);

/* Makes freed blocks usable. Unlike a sync, it does not wait for data in the page cache. */
int btrfs_commit(int root, struct error *err);

/* Makes the file system as large as its device. */
int btrfs_fill_device(int root, struct error *err);

struct device_range {
	uint64_t start, length;
};

struct device_ranges {
	struct device_range *items;
	size_t count;
};
void device_ranges_clear(struct device_ranges *ranges);

/* Lists where on the device a file's blocks from `offset` on are, in the device's order. It fails
 * unless all of them are allocated, unwritten, and the file's alone. */
int btrfs_locate_unwritten(int file, uint64_t offset, struct device_ranges *ranges,
			   struct error *err);
