/* The folders of RUN --mount=type=cache. Between steps, such a folder stays where it was written:
 * in the scratch folder of a snapshot. The build cache holds that snapshot under the folder's key,
 * so the folder has the build cache's owner, limits and lifetime. */
#pragma once

#include "build/steps/scratch.h"
#include "build/syntax/mount_spec.h"

struct cache_mount {
	struct digest key; /* in the build cache, and its name in the scratch folder */
	const struct mount_spec *spec;
	struct stage *from; /* has its first contents; may be NULL */
	bool is_written, is_locked;
};

/* Those of one step. */
struct cache_mounts {
	struct cache_mount *items;
	size_t count;
	bool holds_locks;
	struct cache_mounts *prev, *next; /* among those that hold locks */
};

void cache_mounts_clear(struct cache_mounts *caches); /* releases the locks */

/* Returns the folder's name. Two mounts of one cache get the same folder. `spec` is borrowed. */
struct digest cache_mounts_add(struct cache_mounts *caches, const struct build_job *job,
			       const struct mount_spec *spec, struct stage *from);

/* Waits for other builds to release the locked caches, and puts every folder in place. */
int cache_mounts_restore(struct cache_mounts *caches, const struct scratch *scratch,
			 struct error *err);
/* Keeps the folders for later steps, and removes them from the sandbox. */
int cache_mounts_save(struct cache_mounts *caches, const struct scratch *scratch,
		      struct error *err);
