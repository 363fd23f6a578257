#include "store/tables/history/checkpoints.h"

#include <stdlib.h>

#define OF_SANDBOX "sandbox_id = $1 AND tier = 'recording' AND doomed = 0 "
#define USABLE OF_SANDBOX "AND state <> 'failed' "
#define STEPS_WITH_ONE                                                                   \
	"FROM steps WHERE sandbox_id = $1 AND snapshot_id IN (SELECT id FROM snapshots " \
	"WHERE " USABLE ") "

static const struct column checkpoint_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(checkpoint, id) },
	{ "state", COLUMN_ENUM, MEMBER(checkpoint, state), snapshot_state_names },
	{ "is_local", COLUMN_INT, MEMBER(checkpoint, is_local) },
	{ "created_at", COLUMN_INT, MEMBER(checkpoint, created_at) },
};
static const struct table checkpoints = TABLE("snapshots", "checkpoint", checkpoint);

int checkpoint_list(struct db *db, const char *sandbox_id, struct records *found, struct error *err)
{
	return table_list(db, &checkpoints, "WHERE " USABLE "ORDER BY id", PARAMS(TEXT(sandbox_id)),
			  found, err);
}

static int compare_id(const void *id, const void *checkpoint)
{
	return strcmp(id, ((const struct checkpoint *)checkpoint)->id);
}

const struct checkpoint *checkpoint_among(const struct records *listed, const char *id)
{
	if (!listed->count)
		return NULL;
	return bsearch(id, listed->items, listed->count, sizeof(struct checkpoint), compare_id);
}

int checkpoint_list_pending(struct db *db, const char *sandbox_id, struct strings *ids,
			    struct error *err)
{
	return db_texts(
		db,
		"SELECT snapshots.id FROM operations JOIN snapshots ON snapshots.id = snapshot_id "
		"WHERE completed_at = 0 AND operations.sandbox_id = $1 AND verb = 'snapshot' "
		"AND tier = 'recording' AND snapshots.state = 'creating'",
		PARAMS(TEXT(sandbox_id)), ids, err);
}

int checkpoint_find_neighbours(struct db *db, const char *sandbox_id, int64_t number,
			       int64_t *before, int64_t *after, struct error *err)
{
	const struct value *params = PARAMS(TEXT(sandbox_id), INT(number));
	if (db_number(db, "SELECT max(step) " STEPS_WITH_ONE "AND step < $2", params, before, err) <
	    0)
		return -1;
	return db_number(db, "SELECT min(step) " STEPS_WITH_ONE "AND step > $2", params, after,
			 err);
}

int checkpoint_find_step(struct db *db, const char *sandbox_id, const char *id, int64_t *number,
			 struct error *err)
{
	return db_number(db,
			 "SELECT min(step) FROM steps WHERE sandbox_id = $1 AND snapshot_id = $2",
			 PARAMS(TEXT(sandbox_id), TEXT(id)), number, err);
}

int checkpoint_mark_stored(struct db *db, const char *id, struct error *err)
{
	return db_execute(db, "UPDATE snapshots SET is_local = 0 WHERE id = $1", PARAMS(TEXT(id)),
			  err);
}

int checkpoint_delete_local(struct db *db, const char *sandbox_id, struct error *err)
{
	return db_execute(db,
			  "UPDATE snapshots SET doomed = 1 WHERE " OF_SANDBOX "AND is_local = 1",
			  PARAMS(TEXT(sandbox_id)), err);
}
