#include "store/tables/history/steps.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"

#define THE_STEP "WHERE sandbox_id = $1 AND step = $2"
#define KEY_OF(step) TEXT((step)->sandbox_id), INT((step)->number)
#define INTERRUPT_OPEN                                             \
	"UPDATE steps SET outcome = 'interrupted', ended_at = $2 " \
	"WHERE sandbox_id = $1 AND ended_at = 0 "

const char *const step_kind_names[STEP_KIND_COUNT + 1] = {
	[STEP_COMMAND] = "command",
	[STEP_TERMINAL] = "terminal",
	[STEP_FILE] = "file",
	[STEP_STATE] = "state",
	[STEP_POLICY] = "policy",
	[STEP_SETTINGS] = "settings",
	[STEP_APPROVAL] = "approval",
	[STEP_SNAPSHOT] = "snapshot",
	[STEP_CHECKPOINT] = "checkpoint",
	[STEP_REWIND] = "rewind",
	[STEP_REPLAY] = "replay",
	[STEP_PURGE] = "purge",
};

const char *const step_outcome_names[] = {
	"running", "succeeded", "failed", "exited", "signaled", "timed_out", "interrupted", NULL,
};

static const struct column step_columns[] = {
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(step, sandbox_id) },
	{ "step", COLUMN_INT, MEMBER(step, number) },
	{ "kind", COLUMN_ENUM, MEMBER(step, kind), step_kind_names },
	{ "outcome", COLUMN_ENUM, MEMBER(step, outcome), step_outcome_names },
	{ "key_id", COLUMN_ARRAY, MEMBER(step, key_id) },
	{ "snapshot_id", COLUMN_ARRAY, MEMBER(step, snapshot_id) },
	{ "failure", COLUMN_ARRAY, MEMBER(step, failure) },
	{ "created_at", COLUMN_INT, MEMBER(step, created_at) },
	{ "ended_at", COLUMN_INT, MEMBER(step, ended_at) },
	{ "process_id", COLUMN_ARRAY, MEMBER(step, process_id) },
	{ "exit_code", COLUMN_INT, MEMBER(step, exit_code) },
	{ "last_chunk", COLUMN_INT, MEMBER(step, last_chunk) },
	{ "output_bytes", COLUMN_INT, MEMBER(step, output_bytes) },
	{ "details", COLUMN_SEALED_JSON, POINTER(step, details) },
};
static const struct table steps = TABLE("steps", "step", step, .further_key_columns = 1);

void step_clear(struct step *step)
{
	table_clear_record(&steps, step);
}

int step_put(struct db *db, const struct step *step, struct error *err)
{
	return table_put(db, &steps, step, err);
}

int step_find(struct db *db, const char *sandbox_id, int64_t number, struct step *step,
	      struct error *err)
{
	if (table_find(db, &steps, THE_STEP, PARAMS(TEXT(sandbox_id), INT(number)), step, err) == 0)
		return 0;
	if (err->kind == ERR_NOT_FOUND)
		return error_set(err, ERR_NOT_FOUND, "no such step in its history: %" PRId64,
				 number);
	return -1;
}

int step_list(struct db *db, const char *sandbox_id, const struct step_filter *filter, size_t limit,
	      struct records *found, struct error *err)
{
	auto_free char *tail = xformat("WHERE sandbox_id = $1 AND step > $2 AND step < $3 "
				       "AND ($4 IS NULL OR kind = $4) ORDER BY step %s LIMIT $5",
				       filter->newest_first ? "DESC" : "ASC");
	return table_list(db, &steps, tail,
			  PARAMS(TEXT(sandbox_id), INT(filter->above), INT(filter->below),
				 TEXT(filter->kind), INT(limit)),
			  found, err);
}

int step_find_open(struct db *db, const char *sandbox_id, const char *process_id, struct step *step,
		   struct error *err)
{
	return table_find(db, &steps, "WHERE sandbox_id = $1 AND ended_at = 0 AND process_id = $2",
			  PARAMS(TEXT(sandbox_id), TEXT(process_id)), step, err);
}

int step_list_open(struct db *db, const char *sandbox_id, struct records *found, struct error *err)
{
	return table_list(db, &steps, "WHERE sandbox_id = $1 AND ended_at = 0",
			  PARAMS(TEXT(sandbox_id)), found, err);
}

int step_list_sandboxes_with_open(struct db *db, const char *node_id, struct strings *ids,
				  struct error *err)
{
	return db_texts(db,
			"SELECT DISTINCT id FROM steps JOIN sandboxes ON id = sandbox_id "
			"WHERE ended_at = 0 AND coalesce(node_id, '') = $1",
			PARAMS(TEXT(node_id)), ids, err);
}

int step_find_last_change(struct db *db, const char *sandbox_id, int64_t number, struct step *step,
			  struct error *err)
{
	return table_find(
		db, &steps,
		"WHERE sandbox_id = $1 AND step <= $2 "
		"AND (kind IN ('command', 'terminal', 'file') OR snapshot_id IS NOT NULL) "
		"ORDER BY step DESC LIMIT 1",
		PARAMS(TEXT(sandbox_id), INT(number)), step, err);
}

int step_store_progress(struct db *db, const struct step *step, struct error *err)
{
	return db_execute(db, "UPDATE steps SET last_chunk = $3, output_bytes = $4 " THE_STEP,
			  PARAMS(KEY_OF(step), INT(step->last_chunk), INT(step->output_bytes)),
			  err);
}

int step_store_end(struct db *db, const struct step *step, struct error *err)
{
	auto_free char *failure = xstrdup(step->failure);
	text_make_utf8(failure);
	return db_execute(db,
			  "UPDATE steps SET last_chunk = $3, output_bytes = $4, outcome = $5, "
			  "exit_code = $6, failure = $7, ended_at = $8 " THE_STEP,
			  PARAMS(KEY_OF(step), INT(step->last_chunk), INT(step->output_bytes),
				 TEXT(step_outcome_names[step->outcome]), INT(step->exit_code),
				 TEXT(failure), INT(step->ended_at)),
			  err);
}

int step_store_checkpoint(struct db *db, const struct step *step, struct error *err)
{
	return db_execute(db, "UPDATE steps SET snapshot_id = nullif($3, '') " THE_STEP,
			  PARAMS(KEY_OF(step), TEXT(step->snapshot_id)), err);
}

int step_interrupt_processes(struct db *db, const char *sandbox_id, struct error *err)
{
	return db_execute(db, INTERRUPT_OPEN "AND process_id IS NOT NULL",
			  PARAMS(TEXT(sandbox_id), INT(wall_ms())), err);
}

int step_interrupt_others(struct db *db, const char *sandbox_id, struct error *err)
{
	return db_execute(db, INTERRUPT_OPEN "AND process_id IS NULL",
			  PARAMS(TEXT(sandbox_id), INT(wall_ms())), err);
}
