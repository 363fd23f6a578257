#include "store/tables/sandboxes/expiry.h"

#include "base/clock.h"

static const struct column expiry_columns[] = {
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(expiry, sandbox_id) },
	{ "accessed_at", COLUMN_INT, MEMBER(expiry, accessed_at) },
	{ "commanded_at", COLUMN_INT, MEMBER(expiry, commanded_at) },
	{ "ends_at", COLUMN_INT, MEMBER(expiry, ends_at) },
	{ "term_ms", COLUMN_INT, MEMBER(expiry, terms.term_ms) },
	{ "ending", COLUMN_ENUM, MEMBER(expiry, terms.ending), verb_names },
	{ "retention_ms", COLUMN_INT, MEMBER(expiry, terms.retention_ms) },
	{ "due_at", COLUMN_INT, MEMBER(expiry, due_at) },
};
static const struct table expiries = TABLE("expiry", "sandbox", expiry);

int expiry_find(struct db *db, const char *sandbox_id, struct expiry *expiry, struct error *err)
{
	return table_find(db, &expiries, "WHERE sandbox_id = $1", PARAMS(TEXT(sandbox_id)), expiry,
			  err);
}

int expiry_note_use(struct db *db, const char *sandbox_id, int64_t accessed_at,
		    int64_t commanded_at, struct error *err)
{
	return db_execute(db,
			  "INSERT INTO expiry (sandbox_id, accessed_at, commanded_at, due_at) "
			  "SELECT id, $2, $3, $4 FROM sandboxes WHERE id = $1 "
			  "ON CONFLICT (sandbox_id) DO UPDATE SET "
			  "accessed_at = CASE WHEN expiry.accessed_at > $2 "
			  "THEN expiry.accessed_at ELSE $2 END, "
			  "commanded_at = CASE WHEN expiry.commanded_at > $3 "
			  "THEN expiry.commanded_at ELSE $3 END",
			  PARAMS(TEXT(sandbox_id), INT(accessed_at), INT(commanded_at), INT(NEVER)),
			  err);
}

int expiry_put_terms(struct db *db, const struct expiry *expiry, struct error *err)
{
	const struct expiry_terms *terms = &expiry->terms;
	return db_execute(db,
			  "UPDATE expiry SET ends_at = $2, term_ms = $3, ending = $4, "
			  "retention_ms = $5, due_at = 0 WHERE sandbox_id = $1",
			  PARAMS(TEXT(expiry->sandbox_id), INT(expiry->ends_at),
				 INT(terms->term_ms), TEXT(verb_names[terms->ending]),
				 INT(terms->retention_ms)),
			  err);
}

int expiry_set_due(struct db *db, const char *sandbox_id, int64_t due_at, struct error *err)
{
	return db_execute(db, "UPDATE expiry SET due_at = $2 WHERE sandbox_id = $1",
			  PARAMS(TEXT(sandbox_id), INT(due_at)), err);
}

#define IDLE_IN_MEMORY(of_node)                                                  \
	"SELECT id FROM sandboxes JOIN expiry ON sandbox_id = id WHERE " of_node \
	" AND state IN ('running', 'paused') AND accessed_at <= $2 ORDER BY accessed_at"

/* Two statements, so that each is planned with the index that suits it. */
int expiry_list_idle_in_memory(struct db *db, const char *node_id, int64_t since,
			       struct strings *sandbox_ids, struct error *err)
{
	return db_texts(db, *node_id ? IDLE_IN_MEMORY("node_id = $1") : IDLE_IN_MEMORY("$1 = ''"),
			PARAMS(TEXT(node_id), INT(since)), sandbox_ids, err);
}

int expiry_find_earliest(struct db *db, const char *node_id, int64_t *due_at, struct error *err)
{
	return db_number(
		db,
		"SELECT coalesce(min(due_at), $2) FROM sandboxes JOIN expiry ON sandbox_id = id "
		"WHERE node_id = $1",
		PARAMS(TEXT(node_id), INT(NEVER)), due_at, err);
}

/* Nodes ask this often, and few are due. So the subqueries keep it on the index of due
 * times, and keep PostgreSQL from planning it anew for each time, which costs far more than the
 * run. */
int expiry_list_due(struct db *db, const char *node_id, int64_t now, struct strings *sandbox_ids,
		    struct error *err)
{
	return db_texts(db,
			"SELECT sandbox_id FROM expiry WHERE due_at <= (SELECT $2) AND ($1 = '' OR "
			"$1 = (SELECT node_id FROM sandboxes WHERE id = sandbox_id)) "
			"ORDER BY due_at LIMIT 256",
			PARAMS(TEXT(node_id), INT(now)), sandbox_ids, err);
}
