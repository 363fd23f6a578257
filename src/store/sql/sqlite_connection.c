#include "store/sql/sqlite_connection.h"

#include <uthash.h>

#include "base/alloc.h"

#define STEPS_BETWEEN_CHECKS 100

struct statement {
	sqlite3_stmt *prepared;
	UT_hash_handle hh;
};

static int failure(const struct connection *connection, struct error *err)
{
	int code = sqlite3_errcode(connection->handle) & 0xff;
	enum error_kind kind = code == SQLITE_FULL        ? ERR_CAPACITY
			       : code == SQLITE_BUSY      ? ERR_UNAVAILABLE
			       : code == SQLITE_INTERRUPT ? ERR_TIMEOUT
							  : ERR_INTERNAL;
	return error_set(err, kind, "database: %s", sqlite3_errmsg(connection->handle));
}

int connection_execute(const struct connection *connection, const char *sql, struct error *err)
{
	if (sqlite3_exec(connection->handle, sql, NULL, NULL, NULL) == SQLITE_OK)
		return 0;
	return failure(connection, err);
}

static sqlite3_stmt *prepare(struct connection *connection, const char *sql)
{
	struct statement *statement;
	HASH_FIND_STR(connection->statements, sql, statement);
	if (statement)
		return statement->prepared;
	sqlite3_stmt *prepared;
	if (sqlite3_prepare_v3(connection->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared,
			       NULL) != SQLITE_OK)
		return NULL;
	statement = xzalloc(sizeof(*statement));
	statement->prepared = prepared;
	const char *key = sqlite3_sql(prepared);
	HASH_ADD_KEYPTR(hh, connection->statements, key, strlen(key), statement);
	return prepared;
}

static bool bind_all(sqlite3_stmt *statement, const struct value *params)
{
	for (int i = 0; params && params[i].type != VALUE_END; i++) {
		char name[16];
		text_print(name, "$%d", i + 1);
		int index = sqlite3_bind_parameter_index(statement, name);
		if (!index)
			continue;
		int status = params[i].type == VALUE_INT
				     ? sqlite3_bind_int64(statement, index, params[i].number)
				     : sqlite3_bind_text(statement, index, params[i].text, -1,
							 SQLITE_STATIC);
		if (status != SQLITE_OK)
			return false;
	}
	return true;
}

/* Each value is its type, its number or the size of its text, and that text with its NUL. */
static void copy_row(sqlite3_stmt *statement, struct query *query)
{
	for (int i = 0; i < query->width; i++) {
		int type = sqlite3_column_type(statement, i);
		if (type == SQLITE_NULL || type == SQLITE_INTEGER) {
			buffer_add_uint(&query->rows, 1,
					type == SQLITE_NULL ? VALUE_NULL : VALUE_INT);
			buffer_add_uint(&query->rows, 8,
					(uint64_t)sqlite3_column_int64(statement, i));
			continue;
		}
		const char *text = (const char *)sqlite3_column_text(statement, i) ?: "";
		size_t size = strlen(text) + 1;
		buffer_add_uint(&query->rows, 1, VALUE_TEXT);
		buffer_add_uint(&query->rows, 8, size);
		buffer_add(&query->rows, bytes_of(text, size));
	}
}

void query_split_row(const struct query *query, struct bytes *rows, struct value *columns)
{
	for (int i = 0; i < query->width; i++) {
		uint64_t type = VALUE_NULL, number = 0;
		struct bytes text = { 0 };
		bytes_split_uint(rows, 1, &type);
		bytes_split_uint(rows, 8, &number);
		if (type == VALUE_TEXT) {
			bytes_split(rows, number, &text);
			columns[i] = TEXT((const char *)text.at);
		} else {
			columns[i] = (struct value){ type, (int64_t)number };
		}
	}
}

static int copy_rows(sqlite3_stmt *statement, struct query *query, struct error *err)
{
	if (!bind_all(statement, query->params))
		return failure(query->connection, err);
	int status;
	while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
		query->width = lesser(sqlite3_column_count(statement), DB_COLUMNS_MAX);
		copy_row(statement, query);
	}
	if (status == SQLITE_DONE)
		return 0;
	return failure(query->connection, err);
}

int query_run(struct query *query, int (*check)(void *), void *context, struct error *err)
{
	buffer_clear(&query->rows);
	sqlite3_stmt *statement = prepare(query->connection, query->sql);
	if (!statement)
		return failure(query->connection, err);
	/* Not during `prepare`, which may have to read the schema and would never get through. */
	sqlite3_progress_handler(query->connection->handle, STEPS_BETWEEN_CHECKS, check, context);
	int result = copy_rows(statement, query, err);
	sqlite3_progress_handler(query->connection->handle, 0, NULL, NULL);
	sqlite3_reset(statement);
	sqlite3_clear_bindings(statement);
	return result;
}

void query_clear(struct query *query)
{
	buffer_clear(&query->rows);
}

/* The daemon may not search the folders above its own, so the path must stay relative. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
	return text_format(out, (size_t)size, "%s", path) ? SQLITE_OK : SQLITE_CANTOPEN;
}

int connection_open(struct connection *connection, const char *path, const char *setup,
		    struct error *err)
{
	static sqlite3_vfs relative;
	if (!relative.zName) {
		relative = *sqlite3_vfs_find(NULL);
		relative.zName = "relative";
		relative.xFullPathname = keep_path;
		sqlite3_vfs_register(&relative, false);
	}
	int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
	if (sqlite3_open_v2(path, &connection->handle, flags, relative.zName) != SQLITE_OK)
		return failure(connection, err);
	return connection_execute(connection, setup, err);
}
