#include "store/tables/history/events.h"

#include "base/alloc.h"
#include "base/clock.h"

static const struct column event_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(event, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(event, org_id) },
	{ "place", COLUMN_INT, MEMBER(event, place) },
	{ "type", COLUMN_ARRAY, MEMBER(event, type) },
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(event, sandbox_id) },
	{ "sandbox_name", COLUMN_TEXT, POINTER(event, sandbox_name) },
	{ "key_id", COLUMN_ARRAY, MEMBER(event, key_id) },
	{ "step", COLUMN_INT, MEMBER(event, step) },
	{ "data", COLUMN_JSON, POINTER(event, data) },
	{ "created_at", COLUMN_INT, MEMBER(event, created_at) },
};
static const struct table events = TABLE("events", "event", event);

int event_add(struct db *db, const struct step *step, const char *type, const json_t *data,
	      struct error *err)
{
	scoped(buffer) text = { 0 };
	json_write(data, &text);
	struct id id = id_new(EVENT_PREFIX);
	return db_execute(
		db,
		"INSERT INTO events SELECT $2, org_id, project, user_name, 0, $3, id, name, "
		"$4, $5, $6, $7 FROM histories WHERE id = $1",
		PARAMS(TEXT(step->sandbox_id), TEXT(id.text), TEXT(type), TEXT(step->key_id),
		       INT(step->number), TEXT(buffer_text(&text)), INT(wall_ms())),
		err);
}

static int begin_for(struct transaction *transaction, struct db *db, enum durability durability,
		     const char *org_id, struct error *err)
{
	return transaction_begin(transaction, db, durability, lock_name("events", org_id).text,
				 err);
}

/* The commit is durable, because a client that has seen a place must never find another event
 * there. */
static int place_of_organisation(struct db *db, const char *org_id, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (begin_for(&transaction, db, DURABLE, org_id, err) < 0)
		return -1;
	if (db_execute(
		    db,
		    "UPDATE events SET place = numbered.place FROM ("
		    "  SELECT id, row_number() OVER (ORDER BY id) + "
		    "  (SELECT max(place) FROM events WHERE org_id = $1) AS place FROM ("
		    "  SELECT id FROM events WHERE org_id = $1 AND place = 0 ORDER BY id LIMIT $2"
		    "  ) AS unplaced) AS numbered WHERE events.id = numbered.id",
		    PARAMS(TEXT(org_id), INT(EVENTS_PLACED_AT_ONCE)), err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int events_place(struct db *db, size_t *count, struct error *err)
{
	scoped(strings) orgs = { 0 };
	if (db_texts(db, "SELECT org_id FROM events WHERE place = 0 ORDER BY id LIMIT $1",
		     PARAMS(INT(EVENTS_PLACED_AT_ONCE)), &orgs, err) < 0)
		return -1;
	*count = orgs.count;
	strings_sort(&orgs);
	for (size_t i = 0; i < orgs.count; i++) {
		bool is_repeated = i && text_equal(orgs.items[i], orgs.items[i - 1]);
		if (!is_repeated && place_of_organisation(db, orgs.items[i], err) < 0)
			return -1;
	}
	return 0;
}

int events_find_range(struct db *db, const char *org_id, struct event_range *range,
		      struct error *err)
{
	if (db_number(db, "SELECT max(place) FROM events WHERE org_id = $1", PARAMS(TEXT(org_id)),
		      &range->last, err) < 0)
		return -1;
	return db_number(db, "SELECT min(place) FROM events WHERE org_id = $1 AND place > 0",
			 PARAMS(TEXT(org_id)), &range->first, err);
}

int events_find_before(struct db *db, const char *org_id, int64_t time, int64_t *place,
		       struct error *err)
{
	return db_number(db,
			 "SELECT place FROM events WHERE org_id = $1 AND created_at < $2 "
			 "ORDER BY place DESC LIMIT 1",
			 PARAMS(TEXT(org_id), INT(time)), place, err);
}

int event_list(struct db *db, const char *org_id, const struct scope *scope,
	       const struct event_range *range, struct records *found, struct error *err)
{
	return table_list(db, &events,
			  "WHERE org_id = $1 AND " WITHIN_SCOPE
			  " AND place > 0 AND place BETWEEN $4 AND $5 ORDER BY place",
			  PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user),
				 INT(range->first), INT(range->last)),
			  found, err);
}

static int purge_organisation(struct db *db, const char *org_id, int64_t created_before,
			      int64_t kept, struct error *err)
{
	struct event_range range;
	if (events_find_range(db, org_id, &range, err) < 0)
		return -1;
	int64_t last_old;
	if (events_find_before(db, org_id, created_before, &last_old, err) < 0)
		return -1;
	int64_t last = lesser(greater(last_old, range.last - kept), range.last - 1);
	for (int64_t first = range.first; first <= last; first += EVENTS_PLACED_AT_ONCE) {
		scoped(transaction) transaction = { 0 };
		if (begin_for(&transaction, db, BULK, org_id, err) < 0)
			return -1;
		int64_t until = lesser(first + EVENTS_PLACED_AT_ONCE - 1, last);
		if (db_execute(db,
			       "DELETE FROM events WHERE org_id = $1 AND place BETWEEN 1 AND $2",
			       PARAMS(TEXT(org_id), INT(until)), err) < 0)
			return -1;
		if (transaction_commit(&transaction, err) < 0)
			return -1;
	}
	return 0;
}

int events_purge(struct db *db, int64_t created_before, int64_t kept_per_org, struct error *err)
{
	scoped(strings) orgs = { 0 };
	if (db_texts(db, "SELECT id FROM organisations", NULL, &orgs, err) < 0)
		return -1;
	for (size_t i = 0; i < orgs.count; i++)
		if (purge_organisation(db, orgs.items[i], created_before, kept_per_org, err) < 0)
			return -1;
	return 0;
}
