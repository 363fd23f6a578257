/* Which volumes a sandbox has, and where. A request gives each mount as {volume_id, mount,
 * permissions}, where the id may be a name. The sandbox's record has them resolved, with `name` and
 * `is_shared` too, in the order of their paths. */
#pragma once

#include "control/volumes/keeper.h"
#include "store/tables/sandboxes/sandboxes.h"

extern const struct schema mount_schema, mounts_schema, mount_path_schema;

int check_mount_path(const char *path, struct error *err);

/* Adds mounts to those that the sandbox has. `requested` may be NULL. `node_id` is that of the node
 * which is to hold the sandbox, or NULL if that is open. */
int mounts_add(struct db *db, struct sandbox *sandbox, const json_t *requested, const char *node_id,
	       struct error *err);
int mounts_remove(struct sandbox *sandbox, const char *path, struct error *err);

/* What a sandbox's mounts ask of its node. */
struct mount_needs {
	bool volume_dir;
	bool own_node;          /* a volume lies in its node's data folder */
	struct id that_node_id; /* only from mounts_find_needs */
};
struct mount_needs mounts_needs(const struct sandbox *sandbox);
int mounts_find_needs(struct db *db, const struct sandbox *sandbox, struct mount_needs *needs,
		      struct error *err);

/* For the node, which is about to mount them. */
int mounts_find_for_node(struct db *db, struct volume_keeper *keeper, const char *sandbox_id,
			 struct volume_mounts *mounts, struct error *err);
