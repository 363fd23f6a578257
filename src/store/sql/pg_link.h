/* One connection to PostgreSQL, for one fiber at a time. An interrupt ends none of its waits, and
 * stays set. */
#pragma once

#include "store/sql/db.h"
#include "store/sql/pg_target.h"

/* How a link learns whether a server that is slow to answer is still there. */
struct pg_liveness {
	int64_t heard_at; /* on any link */
	int (*check)(struct pg_liveness *, struct error *);
};
#define PG_SILENCE_MS 750 /* before a link asks */

struct pg_link;

struct pg_link *pg_link_open(const struct pg_target *target, struct pg_liveness *liveness,
			     struct error *err);
void pg_link_free(struct pg_link *link);
DEFINE_OWNED(pg_link, pg_link_free);

bool pg_link_broken(const struct pg_link *link);

/* False if the server has closed this idle link, or if it was opened before `outage_at`. */
bool pg_link_usable(const struct pg_link *link, int64_t outage_at);

struct pg_statement {
	const char *sql;
	const struct value *params;
};

#define PG_PIPELINE_MAX 4
struct pg_request {
	struct pg_statement statements[PG_PIPELINE_MAX]; /* sent together, up to the first gap */
	row_reader *reader;                              /* of the last one's rows */
	void *context;
	int64_t timeout_ms; /* 0 for a little longer than the server lets a statement take */
};

/* The reader sees no row unless all statements have succeeded. Waiting in vain for a lock fails
 * with the cause `db_lock_timeout`. */
int pg_link_run(struct pg_link *link, const struct pg_request *request, struct error *err);

/* Hands over the notices that have come or, if there are none, that come by the deadline. */
int pg_link_read_notices(struct pg_link *link, int64_t deadline,
			 void (*reader)(void *context, const char *text), void *context,
			 struct error *err);
