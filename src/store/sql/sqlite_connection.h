/* One connection to SQLite's file. Nothing here waits for a fiber, so a worker may call it too. */
#pragma once

#include <sqlite3.h>

#include "store/sql/db.h"

struct connection {
	sqlite3 *handle;
	struct statement *statements; /* prepared once, and found by their text */
};

/* A reader has found the WAL index half written. A read by the writer repairs it, if need be. */
extern const struct error_cause sqlite_torn_index;

/* Opens the file with SQLite's `flags`, and runs the statements in `setup`. */
int connection_open(struct connection *connection, const char *path, int flags, const char *setup,
		    struct error *err);
int connection_execute(const struct connection *connection, const char *sql, struct error *err);

/* A statement, and a copy of the rows that it has given. */
struct query {
	struct connection *connection;
	const char *sql;
	const struct value *params;
	struct buffer rows;
	int width;
};
void query_clear(struct query *query);

/* Runs the query and replaces its rows. `should_stop`, which may be NULL, is called every few
 * steps. If it returns true, the statement stops with ERR_TIMEOUT. */
int query_run(struct query *query, int (*should_stop)(void *), void *context, struct error *err);

/* Takes the next row off `rows`, which are the query's. */
void query_split_row(const struct query *query, struct bytes *rows, struct value *columns);
