#include "store/tables/history/history_bounds.h"

#include "store/tables/history/histories.h"
#include "store/tables/history/step_output.h"

#define TRIMMED_EVERY_STEPS 1000
#define STEPS_PER_SEARCH 256

static int read_number(void *numbers, const struct value *columns, struct error *err)
{
	json_array_append_new(numbers, json_integer(columns[0].number));
	return 0;
}

static int remove_step(struct db *db, const char *id, int64_t step, struct error *err)
{
	if (step_output_drop(db, id, step, err) < 0)
		return -1;
	return db_execute(db, "DELETE FROM steps WHERE sandbox_id = $1 AND step = $2",
			  PARAMS(TEXT(id), INT(step)), err);
}

/* Removes from the end of `numbers` for as long as one transaction should take. */
static int remove_some(struct db *db, const char *id, json_t *numbers, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, BULK, id, err) < 0)
		return -1;
	do {
		size_t last = json_array_size(numbers) - 1;
		if (remove_step(db, id, json_integer_value(json_array_get(numbers, last)), err) < 0)
			return -1;
		json_array_remove(numbers, last);
	} while (json_array_size(numbers) && !transaction_is_long(&transaction));
	return transaction_commit(&transaction, err);
}

/* Removes the ended steps up to `last`, of one kind or with NULL of all. A step stays for as long
 * as its checkpoint does, which could not be reached without it. */
static int remove_steps(struct db *db, const char *id, const char *kind, int64_t last,
			struct error *err)
{
	for (;;) {
		json_auto_t *numbers = json_array();
		if (db_query(db,
			     "SELECT step FROM steps WHERE sandbox_id = $1 AND step <= $2 "
			     "AND ended_at <> 0 AND ($3 IS NULL OR kind = $3 AND step NOT IN ("
			     "SELECT max(step) FROM steps JOIN snapshots ON id = snapshot_id "
			     "WHERE steps.sandbox_id = $1 AND tier = 'recording' AND doomed = 0 "
			     "GROUP BY id)) ORDER BY step LIMIT $4",
			     PARAMS(TEXT(id), INT(last), TEXT(kind), INT(STEPS_PER_SEARCH)),
			     read_number, numbers, err) < 0)
			return -1;
		if (!json_array_size(numbers))
			return 0;
		while (json_array_size(numbers))
			if (remove_some(db, id, numbers, err) < 0)
				return -1;
	}
}

static int execute_about(struct db *db, const char *id, const char *sql, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, id, err) < 0)
		return -1;
	if (db_execute(db, sql, PARAMS(TEXT(id)), err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static int drop_output(struct db *db, const char *id, int64_t last, struct error *err)
{
	for (;;) {
		scoped(transaction) transaction = { 0 };
		if (transaction_begin(&transaction, db, BULK, id, err) < 0)
			return -1;
		int64_t oldest;
		if (step_output_find_oldest(db, id, &oldest, err) < 0)
			return -1;
		if (!oldest || oldest > last)
			return 0;
		if (step_output_drop(db, id, oldest, err) < 0)
			return -1;
		if (transaction_commit(&transaction, err) < 0)
			return -1;
	}
}

int history_erase(struct db *db, const char *id, struct error *err)
{
	scoped(history) history = { 0 };
	if (history_find(db, id, &history, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	if (remove_steps(db, id, NULL, history.last_step, err) < 0)
		return -1;
	if (drop_output(db, id, history.last_step, err) < 0)
		return -1;
	if (!history.deleted_at)
		return 0;
	return execute_about(db, id, "DELETE FROM histories WHERE id = $1", err);
}

static int erase_expired(struct db *db, int64_t deleted_before, struct error *err)
{
	scoped(strings) ids = { 0 };
	if (db_texts(db, "SELECT id FROM histories WHERE deleted_at BETWEEN 1 AND $1 LIMIT 100000",
		     PARAMS(INT(deleted_before)), &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++)
		if (history_erase(db, ids.items[i], err) < 0)
			return -1;
	return 0;
}

static int trim_kinds(struct db *db, const char *id, int64_t kept, struct error *err)
{
	for (const char *const *kind = step_kind_names; *kind; kind++) {
		int64_t last;
		if (db_number(db,
			      "SELECT step FROM steps WHERE sandbox_id = $1 AND kind = $2 "
			      "ORDER BY step DESC LIMIT 1 OFFSET $3",
			      PARAMS(TEXT(id), TEXT(*kind), INT(kept)), &last, err) < 0)
			return -1;
		if (last && remove_steps(db, id, *kind, last, err) < 0)
			return -1;
	}
	return execute_about(db, id,
			     "UPDATE histories SET trimmed_at_step = last_step WHERE id = $1", err);
}

static int trim_long_ones(struct db *db, int64_t kept, struct error *err)
{
	scoped(strings) ids = { 0 };
	if (db_texts(db,
		     "SELECT id FROM histories WHERE last_step > $1 "
		     "AND last_step >= trimmed_at_step + $2",
		     PARAMS(INT(kept), INT(lesser(kept, TRIMMED_EVERY_STEPS))), &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++)
		if (trim_kinds(db, ids.items[i], kept, err) < 0)
			return -1;
	return 0;
}

/* Output gives way where there is most of it, so that one user's floods cost no other theirs. */
static int trim_output_in_all(struct db *db, int64_t most, struct error *err)
{
	int64_t size;
	if (db_number(db, "SELECT sum(output_size) FROM histories", NULL, &size, err) < 0)
		return -1;
	scoped(strings) ids = { 0 };
	if (size > most &&
	    db_texts(db, "SELECT id FROM histories ORDER BY output_size DESC, id LIMIT 10000", NULL,
		     &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count && size > most; i++) {
		scoped(history) history = { 0 };
		if (history_find(db, ids.items[i], &history, err) < 0)
			return -1;
		if (drop_output(db, history.id, history.last_step, err) < 0)
			return -1;
		size -= history.output_size;
	}
	return 0;
}

/* A live sandbox has its own bound, so only deleted ones count, and the oldest give way. */
static int trim_steps_in_all(struct db *db, const struct history_bounds *bounds, struct error *err)
{
	int64_t deleted_at;
	if (db_number(db,
		      "SELECT max(deleted_at) FROM (SELECT deleted_at, "
		      "sum(CASE WHEN last_step < $1 THEN last_step ELSE $1 END) "
		      "OVER (ORDER BY deleted_at DESC) AS steps "
		      "FROM histories WHERE deleted_at > 0) AS totals WHERE steps > $2",
		      PARAMS(INT(bounds->steps_per_kind * STEP_KIND_COUNT),
			     INT(bounds->steps_in_all)),
		      &deleted_at, err) < 0)
		return -1;
	return erase_expired(db, deleted_at, err);
}

int histories_trim(struct db *db, const struct history_bounds *bounds, int64_t now,
		   struct error *err)
{
	if (erase_expired(db, now - bounds->kept_ms, err) < 0)
		return -1;
	if (trim_long_ones(db, bounds->steps_per_kind, err) < 0)
		return -1;
	if (trim_steps_in_all(db, bounds, err) < 0)
		return -1;
	return trim_output_in_all(db, bounds->output_in_all, err);
}
