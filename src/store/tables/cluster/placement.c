#include "store/tables/cluster/placement.h"

#include "base/clock.h"

#define QUEUED "id IN (SELECT sandbox_id FROM operations WHERE completed_at = 0)"
#define KNOWN_IMAGES                                                      \
	"SELECT image FROM variants UNION SELECT image FROM build_cache " \
	"UNION SELECT digest FROM images"
#define LOST_NODES "(SELECT id FROM members WHERE is_lost = 1)"

int sandboxes_of_node(struct db *db, const char *node_id, enum node_selection selection,
		      struct strings *ids, struct error *err)
{
	static const char *const conditions[] = {
		[ON_NODE_ALL] = "",
		[ON_NODE_ACTIVE] =
			("AND (state NOT IN ('suspended', 'stopped', 'failed') OR " QUEUED ")"),
		[ON_NODE_QUEUED] = ("AND " QUEUED),
		[ON_NODE_UNARCHIVED] = "AND state IN ('suspended', 'stopped') AND parcel IS NULL",
	};
	scoped(buffer) sql = { 0 };
	buffer_printf(&sql, "SELECT id FROM sandboxes WHERE %s %s",
		      *node_id ? "node_id = $1" : "$1 = ''", conditions[selection]);
	if (!*node_id && selection == ON_NODE_ACTIVE)
		buffer_add_text(&sql,
				" UNION SELECT sandbox_id FROM operations WHERE completed_at = 0");
	return db_texts(db, buffer_text(&sql), PARAMS(TEXT(node_id)), ids, err);
}

int sandbox_is_held(struct db *db, const char *id, const char *live_node_id, int64_t updated_at,
		    int64_t *is_held, struct error *err)
{
	return db_number(db,
			 "SELECT count(*) FROM sandboxes, members WHERE sandboxes.id = $1 "
			 "AND node_id = $2 AND updated_at = $3 AND members.id = $2 AND is_lost = 0",
			 PARAMS(TEXT(id), TEXT(live_node_id), INT(updated_at)), is_held, err);
}

static int read_count(void *counts, const struct value *columns, struct error *err)
{
	return json_object_set_new(counts, columns[0].text, json_integer(columns[1].number));
}

static json_t *counts_of(struct db *db, const char *sql, const struct value *params,
			 struct error *err)
{
	json_auto_t *counts = json_object();
	if (db_query(db, sql, params, read_count, counts, err) < 0)
		return NULL;
	return json_incref(counts);
}

json_t *sandbox_counts_by_node(struct db *db, struct error *err)
{
	return counts_of(db,
			 "SELECT node_id, count(*) FROM sandboxes "
			 "WHERE node_id IS NOT NULL GROUP BY node_id",
			 NULL, err);
}

json_t *sandbox_counts_by_state(struct db *db, const char *node_id, struct error *err)
{
	return counts_of(db,
			 "SELECT state, count(*) FROM sandboxes "
			 "WHERE $1 = 1 OR coalesce(node_id, '') = $2 GROUP BY state",
			 PARAMS(INT(!node_id), TEXT(node_id ? node_id : "")), err);
}

int orphans_list(struct db *db, bool with_archived, struct strings *ids, struct error *err)
{
	return db_texts(
		db,
		"SELECT id FROM sandboxes WHERE node_id IN " LOST_NODES " AND "
		"CASE WHEN parcel IS NULL THEN state <> 'failed' ELSE $1 = 1 END "
		"UNION SELECT id FROM sandboxes WHERE (node_id IS NULL OR node_id IN " LOST_NODES
		") AND " QUEUED
		" UNION SELECT id FROM sandboxes WHERE $1 = 1 AND node_id IS NULL AND "
		"(parcel IS NOT NULL OR state <> 'failed')",
		PARAMS(INT(with_archived)), ids, err);
}

int orphans_fail_work(struct db *db, struct error *err)
{
	const struct value *now = PARAMS(INT(wall_ms()));
	if (db_execute(db,
		       "UPDATE builds SET state = 'failed', error = 'its node was lost', "
		       "completed_at = $1 WHERE completed_at = 0 "
		       "AND node_id NOT IN (SELECT id FROM members WHERE is_lost = 0)",
		       now, err) < 0)
		return -1;
	return db_execute(db,
			  "UPDATE operations SET state = 'failed', error_code = 'not_found', "
			  "error_message = 'no such sandbox', completed_at = $1, updated_at = $1 "
			  "WHERE completed_at = 0 AND created_at < $1 - 60000 AND "
			  "NOT EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.id = sandbox_id)",
			  now, err);
}

int session_locate(struct db *db, const char *id, const char *token_digest,
		   struct strings *sandbox_id, struct error *err)
{
	return db_texts(db,
			"SELECT sandbox_id FROM sessions WHERE id = $1 "
			"ORDER BY token_digest = $2 DESC, token_expires_at DESC LIMIT 1",
			PARAMS(TEXT(id), TEXT(token_digest)), sandbox_id, err);
}

int images_list_known(struct db *db, struct strings *digests, struct error *err)
{
	return db_texts(db, KNOWN_IMAGES " ORDER BY 1", NULL, digests, err);
}

int archives_list_known(struct db *db, struct strings *names, struct error *err)
{
	return db_texts(db,
			KNOWN_IMAGES
			" UNION SELECT id FROM snapshots "
			"UNION SELECT last_parcel FROM sandboxes WHERE last_parcel IS NOT NULL "
			"UNION SELECT parcel FROM sandboxes WHERE parcel IS NOT NULL ORDER BY 1",
			NULL, names, err);
}

int last_archives_of_node(struct db *db, const char *node_id, struct strings *names,
			  struct error *err)
{
	return db_texts(db,
			"SELECT last_parcel FROM sandboxes "
			"WHERE node_id = $1 AND last_parcel IS NOT NULL ORDER BY 1",
			PARAMS(TEXT(node_id)), names, err);
}

int node_adopt_all(struct db *db, const char *node_id, struct error *err)
{
	if (db_execute(db, "UPDATE sandboxes SET node_id = $1", PARAMS(TEXT(node_id)), err) < 0)
		return -1;
	if (db_execute(db, "UPDATE volumes SET node_id = $1 WHERE is_shared = 0",
		       PARAMS(TEXT(node_id)), err) < 0)
		return -1;
	return db_execute(db, "UPDATE build_uploads SET node_id = $1", PARAMS(TEXT(node_id)), err);
}
