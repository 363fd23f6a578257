/* Volumes' records. A sandbox's mounts are part of its own record. */
#pragma once

#include "store/tables/accounts/accounts.h"

#define VOLUME_NAME_SIZE 129

struct volume {
	char id[ID_SIZE], org_id[ID_SIZE], name[VOLUME_NAME_SIZE];
	struct scope scope;
	int64_t size_mib;   /* 0 for no limit */
	int64_t used_bytes; /* when it was last measured */
	/* It lies under --volume-dir, or else in the data folder of its node. */
	int64_t is_shared;
	char node_id[ID_SIZE];
	int64_t is_doomed; /* it has been deleted, and its files are yet to be erased */
	int64_t created_at, updated_at;
};

/* Whoever makes, resizes or deletes an organisation's volumes holds this lock. A mount shares it.
 */
static inline struct lock_name volumes_lock_name(const char *org_id)
{
	return lock_name("volumes", org_id);
}

int volume_put(struct db *db, const struct volume *volume, struct error *err);
int volume_note_used(struct db *db, const char *id, int64_t used_bytes, struct error *err);
int volume_remove(struct db *db, const char *id, struct error *err);

/* None of these four sees a volume that is doomed. */
int volume_find(struct db *db, const char *id, struct volume *volume, struct error *err);
/* Finds the narrowest of the volumes with that id or name whose scope contains this one. */
int volume_find_for(struct db *db, const char *org_id, const struct scope *scope,
		    const char *id_or_name, struct volume *volume, struct error *err);
/* Lists the volumes within the scope, and those whose scope contains it. `name` may be empty. */
int volume_list(struct db *db, const char *org_id, const struct scope *scope, const char *name,
		const struct page *page, struct records *volumes, struct error *err);
/* Lists up to `limit` of the sandboxes that have it mounted. */
int volume_list_users(struct db *db, const struct volume *volume, const struct scope *scope,
		      int64_t limit, struct strings *sandbox_ids, struct error *err);

/* Whether a sandbox that this node holds in memory has it mounted. */
int volume_is_active(struct db *db, const struct volume *volume, const char *node_id,
		     int64_t *is_active, struct error *err);
/* Lists those that this node is to erase: its own, and those of nodes that have been removed. */
int volume_list_doomed(struct db *db, const char *node_id, bool with_shared, struct strings *ids,
		       struct error *err);
