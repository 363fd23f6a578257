/* Records who refers to each range of blocks. No I/O.
 *
 * Ranges may overlap and come in any order. The map cuts them where they overlap, and keeps of each
 * piece only whether it has one holder or several. Its size thus follows the number of pieces on
 * the disk, however many snapshots refer to each. */
#pragma once

#include "base/macros.h"

#define SEVERAL UINT32_MAX

struct block_users {
	uint32_t holder, file; /* each may be SEVERAL */
	uint8_t kinds;         /* a bit for each kind of holder */
	bool is_shared;        /* the file system says that more than one file refers to it */
};

/* Addresses are comparable only within one region of one file system. */
struct mapped_range {
	uint64_t start, end;
	uint32_t region;
	uint8_t file_system;
	struct block_users users;
};

/* In order, and without overlaps. */
struct block_layer {
	struct mapped_range *ranges;
	size_t count;
};

/* Zero is the empty map. Each layer is under half of the one before, as in a merge sort. */
struct block_map {
	struct block_layer layers[64];
	size_t depth;
};

void block_map_add(struct block_map *map, const struct mapped_range *range);
size_t block_map_count(const struct block_map *map); /* of the ranges in memory */
/* The whole map as one layer, which lasts until the map next changes. */
const struct block_layer *block_map_flatten(struct block_map *map);
void block_map_clear(struct block_map *map);
