/* Asks the kernel which blocks a file occupies, and which file system it is on. All of it blocks,
 * and none of it needs privilege or makes the kernel write. */
#pragma once

#include <linux/fiemap.h>

#include "base/error.h"
#include "node/space.h"
#include "node/storage/block_map.h"

/* Unlike a device number, this is the same for all subvolumes of one btrfs. */
struct file_system_id {
	uint8_t bytes[16];
};
int file_system_examine(int fd, struct file_system_id *id, struct space_file_system *figures,
			struct error *err);

/* Reads one file's extents in batches. The caller sets the first two members. */
struct extent_reader {
	int fd;
	struct mapped_range like; /* gives every range its file system and its users */
	uint64_t offset;
	bool is_done;
};
int extents_read_batch(struct extent_reader *reader, struct block_map *map, struct error *err);

/* Sets the region, the addresses and `is_shared` of a range whose `users.file` is set. */
void extent_to_range(const struct fiemap_extent *extent, struct mapped_range *range);
