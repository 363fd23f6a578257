/* An organisation's events. One is stored in the transaction of the change that it tells of, and
 * gets its place in the stream afterwards. Transactions may commit in any order, so a reader would
 * pass over a place that was given any earlier. */
#pragma once

#include "store/tables/history/steps.h"

#define EVENT_PREFIX "evt_"

struct event {
	char id[ID_SIZE], org_id[ID_SIZE];
	int64_t place; /* among its organisation's, from 1; 0 until it has one */
	char type[32];
	char sandbox_id[ID_SIZE], key_id[ID_SIZE];
	char *sandbox_name;
	int64_t step;
	json_t *data;
	int64_t created_at;
};

/* Inside a transaction. The event belongs to whoever has the step's history. */
int event_add(struct db *db, const struct step *step, const char *type, const json_t *data,
	      struct error *err);

#define EVENTS_PLACED_AT_ONCE 128

/* Gives some events their places, in transactions of its own. `count` is 0 if none was waiting. */
int events_place(struct db *db, size_t *count, struct error *err);

/* Both ends are 0 for an organisation that has no events. */
struct event_range {
	int64_t first, last;
};
int events_find_range(struct db *db, const char *org_id, struct event_range *range,
		      struct error *err);
/* Finds the last place whose event is older than `time`, or 0. */
int events_find_before(struct db *db, const char *org_id, int64_t time, int64_t *place,
		       struct error *err);
int event_list(struct db *db, const char *org_id, const struct scope *scope,
	       const struct event_range *range, struct records *found, struct error *err);

/* Each organisation keeps its last event, from which the places of later ones count. */
int events_purge(struct db *db, int64_t created_before, int64_t kept_per_org, struct error *err);
