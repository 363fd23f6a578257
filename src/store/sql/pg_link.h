/* One connection to PostgreSQL, for one fiber at a time. An interrupt ends none of its waits, and
 * stays set. */
#pragma once

#include "store/sql/db.h"
#include "store/sql/pg_target.h"

/* How a link learns whether a server that is slow to answer is still there. */
struct pg_liveness {
	bool is_pooled;     /* by what the last link has found */
	int64_t heard_at;   /* on any link */
	unsigned reassured; /* how many checks have succeeded since a statement was answered */
	int (*check)(struct pg_liveness *, struct error *);
};
#define PG_SILENCE_MS 750 /* before a link asks */

struct pg_link;

/* It runs no statement, so it does not wait for a pooler to have a server connection free. */
struct pg_link *pg_link_open(const struct pg_target *target, struct pg_liveness *liveness,
			     struct error *err);
void pg_link_free(struct pg_link *link);
DEFINE_OWNED(pg_link, pg_link_free);

bool pg_link_broken(const struct pg_link *link);
void pg_link_break(struct pg_link *link); /* so that nobody uses it again */

/* False if the server has closed this idle link, or if it was opened before `outage_at`. */
bool pg_link_usable(const struct pg_link *link, int64_t outage_at);

struct pg_statement {
	const char *sql;
	const struct value *params;
};

#define PG_PIPELINE_MAX 5
#define PG_TIMEOUT_MS SECONDS(20) /* a little longer than the server lets a statement take */
struct pg_request {
	struct pg_statement statements[PG_PIPELINE_MAX]; /* sent together, up to the first gap */
	row_reader *reader;                              /* of the last one's rows */
	void *context;
	int64_t timeout_ms; /* 0 for PG_TIMEOUT_MS */
	bool begins;        /* a transaction, ahead of the statements; two fewer fit then */
};

/* The reader sees no row unless all statements have succeeded. Waiting in vain for a lock fails
 * with the cause `db_lock_timeout`. */
int pg_link_run(struct pg_link *link, const struct pg_request *request, struct error *err);
