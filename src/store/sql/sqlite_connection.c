#include "store/sql/sqlite_connection.h"

#include <uthash.h>

#include "base/alloc.h"
#include "store/sql/sqlite_vfs.h"

#define STEPS_BETWEEN_CHECKS 100

const struct error_cause sqlite_torn_index = { "the WAL index is half written" };

struct statement {
	sqlite3_stmt *prepared;
	UT_hash_handle hh;
};

static enum error_kind kind_of(int status)
{
	switch (status & 0xff) {
	case SQLITE_FULL:
		return ERR_CAPACITY;
	case SQLITE_BUSY:
		return ERR_UNAVAILABLE;
	case SQLITE_INTERRUPT:
		return ERR_TIMEOUT;
	default:
		return ERR_INTERNAL;
	}
}

static int explain(sqlite3 *handle, struct error *err)
{
	int status = sqlite3_extended_errcode(handle);
	error_fill(err, kind_of(status), "database: %s", sqlite3_errmsg(handle));
	/* A commit on another thread can also move the last read mark beyond a reader's header. */
	if (status == SQLITE_READONLY_RECOVERY || status == SQLITE_READONLY_CANTINIT)
		err->cause = &sqlite_torn_index;
	return -1;
}

/* Ends every use of a connection. `status` is what SQLite has made of it. */
static int finish(sqlite3 *handle, int status, struct error *err)
{
	int index_status = vfs_take_error(handle);
	if (index_status != SQLITE_OK)
		return error_set(err, kind_of(index_status), "database: %s",
				 sqlite3_errstr(index_status));
	if (status != SQLITE_OK)
		return explain(handle, err);
	return 0;
}

int connection_execute(const struct connection *connection, const char *sql, struct error *err)
{
	int status = sqlite3_exec(connection->handle, sql, NULL, NULL, NULL);
	return finish(connection->handle, status, err);
}

int connection_open(struct connection *connection, const char *path, int flags, const char *setup,
		    struct error *err)
{
	flags |= SQLITE_OPEN_NOMUTEX;
	if (sqlite3_open_v2(path, &connection->handle, flags, vfs_name()) != SQLITE_OK)
		return explain(connection->handle, err);
	return connection_execute(connection, setup, err);
}

static int prepare(struct connection *connection, const char *sql, sqlite3_stmt **prepared)
{
	struct statement *statement;
	HASH_FIND_STR(connection->statements, sql, statement);
	if (statement) {
		*prepared = statement->prepared;
		return SQLITE_OK;
	}
	int status = sqlite3_prepare_v3(connection->handle, sql, -1, SQLITE_PREPARE_PERSISTENT,
					prepared, NULL);
	if (status != SQLITE_OK)
		return status;
	statement = xzalloc(sizeof(*statement));
	statement->prepared = *prepared;
	const char *key = sqlite3_sql(*prepared);
	HASH_ADD_KEYPTR(hh, connection->statements, key, strlen(key), statement);
	return SQLITE_OK;
}

/* A statement need not use every parameter. */
static int bind_one(sqlite3_stmt *statement, int number, const struct value *param)
{
	char name[16];
	text_print(name, "$%d", number);
	int index = sqlite3_bind_parameter_index(statement, name);
	if (!index)
		return SQLITE_OK;
	if (param->type == VALUE_INT)
		return sqlite3_bind_int64(statement, index, param->number);
	return sqlite3_bind_text(statement, index, param->text, -1, SQLITE_STATIC);
}

static int bind_all(sqlite3_stmt *statement, const struct value *params)
{
	for (int i = 0; params && params[i].type != VALUE_END; i++) {
		int status = bind_one(statement, i + 1, &params[i]);
		if (status != SQLITE_OK)
			return status;
	}
	return SQLITE_OK;
}

/* A copied value is its type, its number or the size of its text, and that text with its NUL. */
static void copy_value(sqlite3_stmt *statement, int column, struct buffer *rows)
{
	int type = sqlite3_column_type(statement, column);
	if (type == SQLITE_NULL || type == SQLITE_INTEGER) {
		buffer_add_uint(rows, 1, type == SQLITE_NULL ? VALUE_NULL : VALUE_INT);
		buffer_add_uint(rows, 8, (uint64_t)sqlite3_column_int64(statement, column));
		return;
	}
	const char *text = (const char *)sqlite3_column_text(statement, column) ?: "";
	size_t size = strlen(text) + 1;
	buffer_add_uint(rows, 1, VALUE_TEXT);
	buffer_add_uint(rows, 8, size);
	buffer_add(rows, bytes_of(text, size));
}

static struct value split_value(struct bytes *rows)
{
	uint64_t type = VALUE_NULL, number = 0;
	bytes_split_uint(rows, 1, &type);
	bytes_split_uint(rows, 8, &number);
	if (type != VALUE_TEXT)
		return (struct value){ type, (int64_t)number };
	struct bytes text = { 0 };
	bytes_split(rows, number, &text);
	return TEXT((const char *)text.at);
}

void query_split_row(const struct query *query, struct bytes *rows, struct value *columns)
{
	for (int i = 0; i < query->width; i++)
		columns[i] = split_value(rows);
}

static int copy_rows(sqlite3_stmt *statement, struct query *query)
{
	int status = bind_all(statement, query->params);
	if (status != SQLITE_OK)
		return status;
	for (;;) {
		status = sqlite3_step(statement);
		if (status != SQLITE_ROW)
			return status == SQLITE_DONE ? SQLITE_OK : status;
		query->width = lesser(sqlite3_column_count(statement), DB_COLUMNS_MAX);
		for (int i = 0; i < query->width; i++)
			copy_value(statement, i, &query->rows);
	}
}

int query_run(struct query *query, int (*should_stop)(void *), void *context, struct error *err)
{
	sqlite3 *handle = query->connection->handle;
	buffer_clear(&query->rows);
	sqlite3_stmt *statement;
	int status = prepare(query->connection, query->sql, &statement);
	if (status != SQLITE_OK)
		return finish(handle, status, err);

	/* Not during `prepare`, which may have to read the schema and would never get through. */
	sqlite3_progress_handler(handle, STEPS_BETWEEN_CHECKS, should_stop, context);
	status = copy_rows(statement, query);
	sqlite3_progress_handler(handle, 0, NULL, NULL);
	int result = finish(handle, status, err);
	sqlite3_reset(statement);
	sqlite3_clear_bindings(statement);
	return result;
}

void query_clear(struct query *query)
{
	buffer_clear(&query->rows);
}
