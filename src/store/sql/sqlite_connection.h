/* One connection to SQLite's file. Nothing here waits for a fiber, so a worker may call it too. */
#pragma once

#include <sqlite3.h>

#include "store/sql/db.h"

struct connection {
	sqlite3 *handle;
	struct statement *statements;
};

/* A statement, and a copy of the rows that it has given. */
struct query {
	struct connection *connection;
	const char *sql;
	const struct value *params;
	struct buffer rows;
	int width;
};
void query_clear(struct query *query);

int connection_open(struct connection *connection, const char *path, const char *setup,
		    struct error *err);
int connection_execute(const struct connection *connection, const char *sql, struct error *err);

/* Replaces its rows. `check`, which may be NULL, is called every few steps. If it returns true, the
 * statement stops with ERR_TIMEOUT. */
int query_run(struct query *query, int (*check)(void *), void *context, struct error *err);

/* Takes the next row off `rows`, which are the query's. */
void query_split_row(const struct query *query, struct bytes *rows, struct value *columns);
