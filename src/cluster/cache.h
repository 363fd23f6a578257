/* Keeps a node's copies of what the bucket has within a size. The copies are of images, of
 * snapshots, of sandboxes at rest, and the references that uploads and downloads start from. The
 * least recently used go first, and one that is needed again is downloaded again. */
#pragma once

#include "cluster/inventory.h"
#include "control/sandboxes/operations.h"

struct cache {
	struct operations *operations;
	struct remote_store *remote;
	struct images *images;
	struct inventory *inventory;
	uint64_t size_mib;   /* 0 for half of the disk */
	int64_t kept_for_ms; /* after its last use, so that whoever has fetched a copy can open it
			      */
};

/* It also drops the references that nobody can have a use for. */
int cache_shrink(const struct cache *cache, struct error *err);
