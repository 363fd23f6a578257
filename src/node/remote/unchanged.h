/* Spares an upload the reading of what a file still shares with its base. */
#pragma once

#include "node/storage/extents.h"
#include "store/bucket/archive.h"

/* Lists the ranges in which both files consist of the same extents. No I/O. */
void list_shared_ranges(const struct extents *one, const struct extents *other,
			struct archive_ranges *ranges);

/* Sets `unchanged` of each file that has a base, where the file system can tell. It waits. */
void archive_find_unchanged(struct archive *archive);
