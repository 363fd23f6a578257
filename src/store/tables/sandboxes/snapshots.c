#include "store/tables/sandboxes/snapshots.h"

#include "store/tables/sandboxes/sessions.h"

#define VISIBLE "org_id = $1 AND " WITHIN_SCOPE " AND doomed = 0 "

const char *const snapshot_state_names[] = { "creating", "ready", "failed", NULL };
const char *const snapshot_tier_names[] = { "manual", "periodic", "ephemeral", "checkpoint", "fork",
					    "build",  "move",     "recording", NULL };

static const struct column snapshot_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(snapshot, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(snapshot, org_id) },
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(snapshot, sandbox_id) },
	{ "label", COLUMN_ARRAY, MEMBER(snapshot, label) },
	SCOPE_COLUMNS(snapshot, scope),
	{ "tier", COLUMN_ENUM, MEMBER(snapshot, tier), snapshot_tier_names },
	{ "state", COLUMN_ENUM, MEMBER(snapshot, state), snapshot_state_names },
	{ "has_memory", COLUMN_INT, MEMBER(snapshot, has_memory) },
	{ "doomed", COLUMN_INT, MEMBER(snapshot, is_deleted) },
	{ "is_local", COLUMN_INT, MEMBER(snapshot, is_local) },
	{ "failure", COLUMN_ARRAY, MEMBER(snapshot, failure) },
	{ "template", COLUMN_TEXT, POINTER(snapshot, template) },
	{ "template_digest", COLUMN_ARRAY, MEMBER(snapshot, template_digest.hex) },
	{ "vcpu", COLUMN_INT, MEMBER(snapshot, size.vcpu) },
	{ "memory_mib", COLUMN_INT, MEMBER(snapshot, size.memory_mib) },
	{ "disk_mib", COLUMN_INT, MEMBER(snapshot, size.disk_mib) },
	{ "env", COLUMN_SEALED_JSON, POINTER(snapshot, env) },
	{ "workdir", COLUMN_TEXT, POINTER(snapshot, workdir) },
	{ "metadata", COLUMN_JSON, POINTER(snapshot, metadata) },
	{ "network_policy", COLUMN_SEALED_JSON, POINTER(snapshot, network_policy) },
	{ "idle_policy", COLUMN_JSON, POINTER(snapshot, idle_policy) },
	{ "size_bytes", COLUMN_INT, MEMBER(snapshot, size_bytes) },
	{ "paused_ms", COLUMN_INT, MEMBER(snapshot, paused_ms) },
	{ "created_at", COLUMN_INT, MEMBER(snapshot, created_at) },
	{ "platform", COLUMN_ARRAY, MEMBER(snapshot, platform) },
};
static const struct table snapshot_table = TABLE("snapshots", "snapshot", snapshot);

void snapshot_clear(struct snapshot *snapshot)
{
	table_clear_record(&snapshot_table, snapshot);
}

int snapshot_put(struct db *db, const struct snapshot *snapshot, struct error *err)
{
	return table_put(db, &snapshot_table, snapshot, err);
}

int snapshot_find(struct db *db, const char *id, struct snapshot *snapshot, struct error *err)
{
	return table_find(db, &snapshot_table, "WHERE id = $1", PARAMS(TEXT(id)), snapshot, err);
}

int snapshot_remove(struct db *db, const char *id, struct error *err)
{
	if (session_remove_all(db, id, err) < 0)
		return -1;
	return db_execute(db, "DELETE FROM snapshots WHERE id = $1", PARAMS(TEXT(id)), err);
}

int snapshot_find_by_label(struct db *db, const char *org_id, const struct scope *scope,
			   const char *sandbox_id, const char *label, struct snapshot *snapshot,
			   struct error *err)
{
	return table_find(db, &snapshot_table,
			  "WHERE " VISIBLE "AND (sandbox_id = $4 OR $4 = '' AND tier = 'manual') "
			  "AND label = $5 AND (state <> 'failed' OR tier = 'manual') "
			  "ORDER BY id DESC LIMIT 1",
			  PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user),
				 TEXT(sandbox_id), TEXT(label)),
			  snapshot, err);
}

int snapshot_list(struct db *db, const char *org_id, const struct scope *scope,
		  const char *sandbox_id, const struct page *page, struct records *snapshots,
		  struct error *err)
{
	return table_list(db, &snapshot_table,
			  "WHERE " VISIBLE "AND ($4 = '' OR sandbox_id = $4) "
			  "AND tier IN ('manual', 'periodic', 'ephemeral') "
			  "AND id < $5 ORDER BY id DESC LIMIT $6",
			  PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user),
				 TEXT(sandbox_id), TEXT(page_ceiling(page)), INT(page->limit)),
			  snapshots, err);
}

int snapshot_count(struct db *db, const char *org_id, int64_t *count, struct error *err)
{
	return db_number(db,
			 "SELECT count(*) FROM snapshots "
			 "WHERE org_id = $1 AND doomed = 0 AND tier = 'manual'",
			 PARAMS(TEXT(org_id)), count, err);
}

int snapshot_last_periodic(struct db *db, const char *sandbox_id, int64_t *created_at,
			   struct error *err)
{
	return db_number(
		db,
		"SELECT max(created_at) FROM snapshots WHERE sandbox_id = $1 AND tier = 'periodic'",
		PARAMS(TEXT(sandbox_id)), created_at, err);
}

int snapshot_mark_deleted(struct db *db, const char *id, struct error *err)
{
	return db_execute(db, "UPDATE snapshots SET doomed = 1 WHERE id = $1", PARAMS(TEXT(id)),
			  err);
}

int snapshot_mark_old_deleted(struct db *db, const char *sandbox_id, enum snapshot_tier tier,
			      const char *newest_id, int64_t kept, struct error *err)
{
	return db_execute(
		db,
		"UPDATE snapshots SET doomed = 1 WHERE sandbox_id = $1 AND tier = $2 AND id < $3 "
		"AND id NOT IN (SELECT id FROM snapshots WHERE sandbox_id = $1 AND tier = $2 "
		"AND state = 'ready' AND doomed = 0 ORDER BY id DESC LIMIT $4)",
		PARAMS(TEXT(sandbox_id), TEXT(snapshot_tier_names[tier]), TEXT(newest_id),
		       INT(kept)),
		err);
}

int snapshot_list_collectable(struct db *db, struct strings *ids, struct error *err)
{
	return db_texts(db,
			"SELECT id FROM snapshots WHERE doomed = 1 AND id NOT IN ("
			"SELECT snapshot_id FROM operations "
			"WHERE completed_at = 0 AND snapshot_id IS NOT NULL "
			"UNION SELECT snapshot_id FROM variants WHERE snapshot_id IS NOT NULL "
			"UNION SELECT snapshot_id FROM build_cache WHERE snapshot_id IS NOT NULL)",
			NULL, ids, err);
}

int snapshot_fail_unless_taken(struct db *db, const char *id, const char *sandbox_id,
			       struct error *err)
{
	return db_execute(db,
			  "UPDATE snapshots SET state = 'failed', failure = 'its node is lost' "
			  "WHERE id = $1 AND sandbox_id = $2 AND state = 'creating'",
			  PARAMS(TEXT(id), TEXT(sandbox_id)), err);
}
