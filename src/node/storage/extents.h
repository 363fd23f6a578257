/* Finds out which data a file on btrfs consists of, without reading it. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "wire/extents.h"

/* Adds a batch of a file's extents, as launcher/extents.h describes. It may wait. */
typedef int extent_lister(void *context, int file, uint64_t *cursor, struct buffer *extents,
			  struct error *err);

/* A process has one launcher, and only that can list extents. Until this call, none are known. */
void extents_set_lister(extent_lister *lister, void *context);

struct extents {
	bool are_known;
	uint64_t file_system; /* a hash of its id */
	struct buffer list;   /* of `struct extent`, by offset */
};
void extents_clear(struct extents *extents);

/* Writes out what is cached of the file, and lists its extents. It waits. They are known only if
 * the file system also fails the read of a block that has been damaged. */
void extents_find(int file, struct extents *extents);
