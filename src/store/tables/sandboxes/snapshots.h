/* Snapshots, and what a sandbox that is made from one starts with. */
#pragma once

#include "store/tables/sandboxes/sandboxes.h"

enum snapshot_state { SNAPSHOT_CREATING, SNAPSHOT_READY, SNAPSHOT_FAILED };
extern const char *const snapshot_state_names[];

/* Only the first three are listed, and only the first outlives its sandbox. */
enum snapshot_tier {
	TIER_MANUAL,
	TIER_PERIODIC,
	TIER_EPHEMERAL,
	TIER_CHECKPOINT,
	TIER_FORK,
	TIER_BUILD,
	TIER_MOVE,      /* what a drain copies ahead */
	TIER_RECORDING, /* see checkpoints.h */
};
extern const char *const snapshot_tier_names[];

struct snapshot {
	char id[ID_SIZE], org_id[ID_SIZE], sandbox_id[ID_SIZE], label[129];
	struct scope scope;
	enum snapshot_tier tier;
	enum snapshot_state state;
	int64_t has_memory;
	int64_t is_deleted; /* hidden, and removed once nothing needs it */
	int64_t is_local;   /* a checkpoint that is not in the bucket yet */
	char failure[512], platform[PLATFORM_SIZE];
	char *template, *workdir;
	struct digest template_digest;
	struct resources size;
	json_t *env, *metadata, *network_policy, *idle_policy;
	int64_t size_bytes, paused_ms, created_at;
};

void snapshot_clear(struct snapshot *snapshot);
int snapshot_put(struct db *db, const struct snapshot *snapshot, struct error *err);
int snapshot_find(struct db *db, const char *id, struct snapshot *snapshot, struct error *err);
int snapshot_remove(struct db *db, const char *id, struct error *err);

/* In these, `sandbox_id` is empty for any sandbox's. The newest come first. */
int snapshot_find_by_label(struct db *db, const char *org_id, const struct scope *scope,
			   const char *sandbox_id, const char *label, struct snapshot *snapshot,
			   struct error *err);
int snapshot_list(struct db *db, const char *org_id, const struct scope *scope,
		  const char *sandbox_id, const struct page *page, struct records *snapshots,
		  struct error *err);

int snapshot_count(struct db *db, const char *org_id, int64_t *count, struct error *err);
int snapshot_last_periodic(struct db *db, const char *sandbox_id, int64_t *created_at,
			   struct error *err);

int snapshot_mark_deleted(struct db *db, const char *id, struct error *err);

/* Marks the tier's snapshots before `newest_id` as deleted, but for the newest `kept` that are
 * ready. */
int snapshot_mark_old_deleted(struct db *db, const char *sandbox_id, enum snapshot_tier tier,
			      const char *newest_id, int64_t kept, struct error *err);

/* Lists the deleted snapshots that nothing needs any more. */
int snapshot_list_collectable(struct db *db, struct strings *ids, struct error *err);
int snapshot_fail_unless_taken(struct db *db, const char *id, const char *sandbox_id,
			       struct error *err);
