#include "store/tables/activity.h"

#include "base/clock.h"

static const struct column activity_columns[] = {
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(activity, sandbox_id) },
	{ "accessed_at", COLUMN_INT, MEMBER(activity, accessed_at) },
	{ "commanded_at", COLUMN_INT, MEMBER(activity, commanded_at) },
	{ "due_at", COLUMN_INT, MEMBER(activity, due_at) },
};
static const struct table activities = TABLE("activity", "sandbox", activity);

int activity_find(struct db *db, const char *sandbox_id, struct activity *activity,
		  struct error *err)
{
	return table_find(db, &activities, "WHERE sandbox_id = $1", PARAMS(TEXT(sandbox_id)),
			  activity, err);
}

int activity_note(struct db *db, const char *sandbox_id, int64_t accessed_at, int64_t commanded_at,
		  struct error *err)
{
	return db_execute(db,
			  "INSERT INTO activity SELECT id, $2, $3, $4 FROM sandboxes WHERE id = $1 "
			  "ON CONFLICT (sandbox_id) DO UPDATE SET "
			  "accessed_at = CASE WHEN activity.accessed_at > $2 "
			  "THEN activity.accessed_at ELSE $2 END, "
			  "commanded_at = CASE WHEN activity.commanded_at > $3 "
			  "THEN activity.commanded_at ELSE $3 END",
			  PARAMS(TEXT(sandbox_id), INT(accessed_at), INT(commanded_at), INT(NEVER)),
			  err);
}

int activity_set_due(struct db *db, const char *sandbox_id, int64_t due_at, struct error *err)
{
	return db_execute(db, "UPDATE activity SET due_at = $2 WHERE sandbox_id = $1",
			  PARAMS(TEXT(sandbox_id), INT(due_at)), err);
}

#define IDLE_IN_MEMORY(of_node)                                                    \
	"SELECT id FROM sandboxes JOIN activity ON sandbox_id = id WHERE " of_node \
	" AND state IN ('running', 'paused') AND accessed_at <= $2 ORDER BY accessed_at"

/* Two statements, so that each is planned with the index that suits it. */
int activity_list_idle_in_memory(struct db *db, const char *node_id, int64_t since,
				 struct strings *sandbox_ids, struct error *err)
{
	return db_texts(db, *node_id ? IDLE_IN_MEMORY("node_id = $1") : IDLE_IN_MEMORY("$1 = ''"),
			PARAMS(TEXT(node_id), INT(since)), sandbox_ids, err);
}

/* Every node asks this every second, and few are due. So the subqueries keep it on the index of due
 * times, and keep PostgreSQL from planning it anew for each time, which costs far more than the
 * run. */
int activity_list_due(struct db *db, const char *node_id, int64_t now, struct strings *sandbox_ids,
		      struct error *err)
{
	return db_texts(
		db,
		"SELECT sandbox_id FROM activity WHERE due_at <= (SELECT $2) AND ($1 = '' OR "
		"$1 = (SELECT node_id FROM sandboxes WHERE id = sandbox_id)) "
		"ORDER BY due_at LIMIT 256",
		PARAMS(TEXT(node_id), INT(now)), sandbox_ids, err);
}
