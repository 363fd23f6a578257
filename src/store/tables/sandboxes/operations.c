#include "store/tables/sandboxes/operations.h"

#include "base/alloc.h"
#include "store/sql/sealing.h"

const char *const verb_names[VERB_COUNT + 1] = {
	[VERB_CREATE] = "create",
	[VERB_DELETE] = "delete",
	[VERB_PAUSE] = "pause",
	[VERB_RESUME] = "resume",
	[VERB_SUSPEND] = "suspend",
	[VERB_RESTORE] = "restore",
	[VERB_WAKE] = "wake",
	[VERB_STOP] = "stop",
	[VERB_KILL] = "kill",
	[VERB_START] = "start",
	[VERB_UPDATE] = "update",
	[VERB_FORK] = "fork",
	[VERB_SNAPSHOT] = "snapshot",
	[VERB_CHECKPOINT] = "checkpoint",
	[VERB_ROLLBACK] = "rollback",
	[VERB_ENABLE_SNAPSHOTS] = "enable_snapshots",
	[VERB_DISABLE_SNAPSHOTS] = "disable_snapshots",
	[VERB_RESIZE] = "resize",
	[VERB_MOUNT] = "mount",
	[VERB_UNMOUNT] = "unmount",
	[VERB_MONITOR] = "monitor",
};

const char *const operation_state_names[] = {
	"queued", "running", "succeeded", "failed", "expired", NULL,
};

static const struct column operation_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(operation, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(operation, org_id) },
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(operation, sandbox_id) },
	SCOPE_COLUMNS(operation, scope),
	{ "key_id", COLUMN_ARRAY, MEMBER(operation, key_id) },
	{ "place", COLUMN_INT, MEMBER(operation, place) },
	{ "verb", COLUMN_ENUM, MEMBER(operation, verb), verb_names },
	{ "state", COLUMN_ENUM, MEMBER(operation, state), operation_state_names },
	{ "attempts", COLUMN_INT, MEMBER(operation, attempts) },
	{ "automatic", COLUMN_INT, MEMBER(operation, automatic) },
	{ "snapshot_id", COLUMN_ARRAY, MEMBER(operation, snapshot_id) },
	{ "first_state", COLUMN_ARRAY, MEMBER(operation, first_state) },
	{ "final_state", COLUMN_ARRAY, MEMBER(operation, final_state) },
	{ "error_code", COLUMN_ARRAY, MEMBER(operation, error_code) },
	{ "error_message", COLUMN_ARRAY, MEMBER(operation, error_message) },
	{ "created_at", COLUMN_INT, MEMBER(operation, created_at) },
	{ "started_at", COLUMN_INT, MEMBER(operation, started_at) },
	{ "completed_at", COLUMN_INT, MEMBER(operation, completed_at) },
	{ "updated_at", COLUMN_INT, MEMBER(operation, updated_at) },
};
static const struct table operation_table = TABLE("operations", "operation", operation);

static const struct column idempotency_record_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(idempotency_record, id.hex) },
	{ "fingerprint", COLUMN_ARRAY, MEMBER(idempotency_record, fingerprint.hex) },
	{ "result_id", COLUMN_ARRAY, MEMBER(idempotency_record, result_id) },
	{ "created_at", COLUMN_INT, MEMBER(idempotency_record, created_at) },
};
static const struct table idempotency_table = TABLE("replays", "request", idempotency_record);

int operation_put(struct db *db, const struct operation *operation, struct error *err)
{
	return table_put(db, &operation_table, operation, err);
}

int operation_find(struct db *db, const char *id, struct operation *operation, struct error *err)
{
	return table_find(db, &operation_table, "WHERE id = $1", PARAMS(TEXT(id)), operation, err);
}

int operation_list_unfinished(struct db *db, const char *sandbox_id, struct records *operations,
			      struct error *err)
{
	return table_list(db, &operation_table,
			  "WHERE completed_at = 0 AND sandbox_id = $1 ORDER BY place",
			  PARAMS(TEXT(sandbox_id)), operations, err);
}

int operation_find_last(struct db *db, const char *sandbox_id, struct operation *operation,
			struct error *err)
{
	return table_find(db, &operation_table, "WHERE sandbox_id = $1 ORDER BY place DESC LIMIT 1",
			  PARAMS(TEXT(sandbox_id)), operation, err);
}

int operation_list_from(struct db *db, const char *org_id, const struct scope *scope,
			const char *sandbox_id, int64_t place, struct records *operations,
			struct error *err)
{
	return table_list(db, &operation_table,
			  "WHERE org_id = $1 AND " WITHIN_SCOPE
			  " AND sandbox_id = $4 AND place >= $5 ORDER BY place LIMIT 64",
			  PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user),
				 TEXT(sandbox_id), INT(place)),
			  operations, err);
}

int operation_list_creates_from(struct db *db, const char *snapshot_id, struct records *operations,
				struct error *err)
{
	return table_list(db, &operation_table,
			  "WHERE snapshot_id = $1 AND verb = 'create' ORDER BY id",
			  PARAMS(TEXT(snapshot_id)), operations, err);
}

int operation_set_arguments(struct db *db, const char *id, const json_t *arguments,
			    struct error *err)
{
	auto_free char *sealed = sealing_seal(db, "operations", "arguments", arguments, err);
	if (!sealed)
		return -1;
	return db_execute(db, "UPDATE operations SET arguments = $2 WHERE id = $1",
			  PARAMS(TEXT(id), TEXT(sealed)), err);
}

json_t *operation_arguments(struct db *db, const char *id, struct error *err)
{
	scoped(strings) found = { 0 };
	if (db_texts(db, "SELECT arguments FROM operations WHERE id = $1", PARAMS(TEXT(id)), &found,
		     err) < 0)
		return NULL;
	return sealing_unseal(db, "operations", "arguments", found.count ? found.items[0] : NULL,
			      err);
}

int operation_next_place(struct db *db, const char *sandbox_id, int64_t *place, struct error *err)
{
	return db_number(db, "SELECT max(place) + 1 FROM operations WHERE sandbox_id = $1",
			 PARAMS(TEXT(sandbox_id)), place, err);
}

int operation_purge(struct db *db, int64_t completed_before, struct error *err)
{
	/* A sandbox keeps its last one, from which the places of later ones count. */
	return db_purge(db, "operations",
			"completed_at BETWEEN 1 AND $1 AND "
			"(NOT EXISTS (SELECT 1 FROM sandboxes WHERE id = operations.sandbox_id) "
			"OR place < (SELECT max(place) FROM operations AS own "
			"WHERE own.sandbox_id = operations.sandbox_id))",
			INT(completed_before), err);
}

int idempotency_record_put(struct db *db, const struct idempotency_record *record,
			   struct error *err)
{
	return table_put(db, &idempotency_table, record, err);
}

int idempotency_record_find(struct db *db, const char *id, struct idempotency_record *record,
			    struct error *err)
{
	return table_find(db, &idempotency_table, "WHERE id = $1", PARAMS(TEXT(id)), record, err);
}

int idempotency_record_purge(struct db *db, int64_t created_before, struct error *err)
{
	return db_purge(db, "replays", "created_at < $1", INT(created_before), err);
}
