#include "store/tables/sandboxes/sandboxes.h"

#include "base/alloc.h"
#include "store/tables/accounts/quotas.h"
#include "store/tables/egress/secrets.h"

#define PLACE "coalesce(place, id)"

const char *const sandbox_state_names[SANDBOX_STATE_COUNT + 1] = {
	[SANDBOX_CREATING] = "creating",   [SANDBOX_RUNNING] = "running",
	[SANDBOX_PAUSING] = "pausing",     [SANDBOX_PAUSED] = "paused",
	[SANDBOX_RESUMING] = "resuming",   [SANDBOX_SUSPENDING] = "suspending",
	[SANDBOX_SUSPENDED] = "suspended", [SANDBOX_RESTORING] = "restoring",
	[SANDBOX_STOPPING] = "stopping",   [SANDBOX_STOPPED] = "stopped",
	[SANDBOX_STARTING] = "starting",   [SANDBOX_FAILED] = "failed",
	[SANDBOX_DELETING] = "deleting",   [SANDBOX_DELETED] = "deleted",
};

static const char *const kind_names[] = { "user", "build", NULL };

static const struct column sandbox_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(sandbox, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(sandbox, org_id) },
	{ "name", COLUMN_TEXT, POINTER(sandbox, name) },
	{ "kind", COLUMN_ENUM, MEMBER(sandbox, kind), kind_names },
	{ "is_admin_only", COLUMN_INT, MEMBER(sandbox, is_admin_only) },
	{ "state", COLUMN_ENUM, MEMBER(sandbox, state), sandbox_state_names },
	{ "reason_code", COLUMN_ARRAY, MEMBER(sandbox, reason_code) },
	{ "reason", COLUMN_ARRAY, MEMBER(sandbox, reason) },
	{ "template", COLUMN_TEXT, POINTER(sandbox, template) },
	{ "template_digest", COLUMN_ARRAY, MEMBER(sandbox, template_digest.hex) },
	{ "requested_vcpu", COLUMN_INT, MEMBER(sandbox, requested.vcpu) },
	{ "requested_memory_mib", COLUMN_INT, MEMBER(sandbox, requested.memory_mib) },
	{ "requested_disk_mib", COLUMN_INT, MEMBER(sandbox, requested.disk_mib) },
	{ "vcpu", COLUMN_INT, MEMBER(sandbox, resolved.vcpu) },
	{ "memory_mib", COLUMN_INT, MEMBER(sandbox, resolved.memory_mib) },
	{ "disk_mib", COLUMN_INT, MEMBER(sandbox, resolved.disk_mib) },
	{ "vmm", COLUMN_ARRAY, MEMBER(sandbox, vmm) },
	{ "accelerator", COLUMN_ARRAY, MEMBER(sandbox, accelerator) },
	{ "env", COLUMN_SEALED_JSON, POINTER(sandbox, env) },
	{ "workdir", COLUMN_TEXT, POINTER(sandbox, workdir) },
	{ "metadata", COLUMN_JSON, POINTER(sandbox, metadata) },
	{ "network_policy", COLUMN_SEALED_JSON, POINTER(sandbox, network_policy) },
	{ "idle_policy", COLUMN_JSON, POINTER(sandbox, idle_policy) },
	{ "snapshot_schedule", COLUMN_JSON, POINTER(sandbox, snapshot_schedule) },
	{ "volume_mounts", COLUMN_JSON, POINTER(sandbox, volume_mounts) },
	{ "record_mib", COLUMN_INT, MEMBER(sandbox, record_mib) },
	{ "replay", COLUMN_JSON, POINTER(sandbox, replay) },
	{ "place", COLUMN_ARRAY, MEMBER(sandbox, place) },
	{ "parent_id", COLUMN_ARRAY, MEMBER(sandbox, parent_id) },
	{ "ancestors", COLUMN_JSON, POINTER(sandbox, ancestors) },
	SCOPE_COLUMNS(sandbox, scope),
	{ "key_id", COLUMN_ARRAY, MEMBER(sandbox, key_id) },
	{ "created_at", COLUMN_INT, MEMBER(sandbox, created_at) },
	{ "updated_at", COLUMN_INT, MEMBER(sandbox, updated_at) },
	{ "node_id", COLUMN_ARRAY, MEMBER(sandbox, node_id) },
	{ "parcel", COLUMN_ARRAY, MEMBER(sandbox, archive) },
	{ "last_parcel", COLUMN_ARRAY, MEMBER(sandbox, last_archive) },
	{ "platform", COLUMN_ARRAY, MEMBER(sandbox, platform) },
};
static const struct table sandbox_table = TABLE("sandboxes", "sandbox", sandbox);

void sandbox_clear(struct sandbox *sandbox)
{
	table_clear_record(&sandbox_table, sandbox);
}

/* What one sandbox takes of its organisation's quota. */
struct usage_row {
	char org_id[ID_SIZE]; /* empty for a sandbox that has no record */
	enum sandbox_state state;
	int64_t vcpu, memory_mib;
};

static const struct column usage_row_columns[] = {
	{ "org_id", COLUMN_ARRAY, MEMBER(usage_row, org_id) },
	{ "state", COLUMN_ENUM, MEMBER(usage_row, state), sandbox_state_names },
	{ "vcpu", COLUMN_INT, MEMBER(usage_row, vcpu) },
	{ "memory_mib", COLUMN_INT, MEMBER(usage_row, memory_mib) },
};
static const struct table usage_table = TABLE("sandboxes", "sandbox", usage_row);

static int find_usage(struct db *db, const char *id, struct usage_row *usage, struct error *err)
{
	*usage = (struct usage_row){ 0 };
	if (table_find(db, &usage_table, "WHERE id = $1", PARAMS(TEXT(id)), usage, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	return 0;
}

static void add_usage(const struct usage_row *usage, int sign, struct amounts *change)
{
	if (!usage->org_id[0])
		return;
	change->sandboxes += sign;
	enum sandbox_state state = usage->state;
	if (state == SANDBOX_SUSPENDED || state == SANDBOX_STOPPED || state == SANDBOX_FAILED)
		return;
	change->running += sign;
	change->vcpu += sign * usage->vcpu;
	change->memory_mib += sign * usage->memory_mib;
}

static int count_change(struct db *db, const struct sandbox *sandbox, struct error *err)
{
	struct usage_row before;
	if (find_usage(db, sandbox->id, &before, err) < 0)
		return -1;
	struct usage_row after = { "", sandbox->state, sandbox->resolved.vcpu,
				   sandbox->resolved.memory_mib };
	text_copy(after.org_id, sandbox->org_id);
	struct amounts change = { 0 };
	add_usage(&before, -1, &change);
	add_usage(&after, 1, &change);
	return quota_count(db, sandbox->org_id, &change, err);
}

int sandbox_put(struct db *db, const struct sandbox *sandbox, struct error *err)
{
	if (count_change(db, sandbox, err) < 0)
		return -1;
	json_auto_t *no_mounts = json_array();
	json_auto_t *no_replay = json_object();
	struct sandbox row = *sandbox; /* which owns nothing */
	row.volume_mounts = sandbox->volume_mounts ? sandbox->volume_mounts : no_mounts;
	row.replay = sandbox->replay ? sandbox->replay : no_replay;
	return table_put(db, &sandbox_table, &row, err);
}

int sandbox_find(struct db *db, const char *id, struct sandbox *sandbox, struct error *err)
{
	return table_find(db, &sandbox_table, "WHERE id = $1", PARAMS(TEXT(id)), sandbox, err);
}

json_t *sandbox_find_mounts(struct db *db, const char *id, struct error *err)
{
	return db_json(db, "SELECT volume_mounts FROM sandboxes WHERE id = $1", PARAMS(TEXT(id)),
		       err);
}

int sandbox_list(struct db *db, const char *org_id, const struct scope *scope,
		 const struct page *page, struct records *sandboxes, struct error *err)
{
	const char *from = page->oldest_first ? page->after : page_ceiling(page);
	return table_list(db, &sandbox_table,
			  page->oldest_first ? "WHERE org_id = $1 AND " WITHIN_SCOPE " AND " PLACE
					       " > $4 ORDER BY " PLACE " LIMIT $5"
					     : "WHERE org_id = $1 AND " WITHIN_SCOPE " AND " PLACE
					       " < $4 ORDER BY " PLACE " DESC LIMIT $5",
			  PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user), TEXT(from),
				 INT(page->limit)),
			  sandboxes, err);
}

int sandbox_list_named(struct db *db, const char *org_id, const struct scope *scope,
		       const char *id_or_name, struct records *sandboxes, struct error *err)
{
	/* A name that imitates an id must not be taken for that sandbox. */
	const char *column = id_valid(id_or_name, "sbx_") ? "id" : "name";
	auto_free char *tail =
		xformat("WHERE org_id = $1 AND " WITHIN_SCOPE " AND %s = $4 AND kind = 'user' "
			"AND state NOT IN ('deleting', 'deleted') LIMIT 2",
			column);
	return table_list(
		db, &sandbox_table, tail,
		PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user), TEXT(id_or_name)),
		sandboxes, err);
}

int sandbox_remove(struct db *db, const char *id, struct error *err)
{
	static const char *const statements[] = {
		"DELETE FROM sessions WHERE sandbox_id = $1",
		"UPDATE snapshots SET state = 'failed', failure = 'its sandbox is gone' "
		"WHERE sandbox_id = $1 AND state = 'creating'",
		"UPDATE snapshots SET doomed = 1 "
		"WHERE sandbox_id = $1 AND (tier <> 'manual' OR state = 'failed')",
		"DELETE FROM sandboxes WHERE id = $1",
	};
	struct usage_row usage;
	if (find_usage(db, id, &usage, err) < 0)
		return -1;
	if (secret_remove_of_last_holder(db, usage.org_id, id, err) < 0)
		return -1;
	FOREACH(sql, statements)
		if (db_execute(db, *sql, PARAMS(TEXT(id)), err) < 0)
			return -1;
	struct amounts change = { 0 };
	add_usage(&usage, -1, &change);
	return quota_count(db, usage.org_id, &change, err);
}
