/* The SQLite engine. In WAL mode readers never wait, so reads run on the loop's thread through a
 * connection of their own; only commits, which wait for the disk, go to a worker. */
#include <sqlite3.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/text.h"
#include "store/db.h"

struct statement {
	sqlite3_stmt *prepared;
	UT_hash_handle hh;
};

struct connection {
	sqlite3 *handle;
	struct statement *statements;
};

struct sqlite_db {
	struct db db;
	struct connection reader, writer;
	struct gate writing;
	struct fiber *in_transaction;
};

static struct sqlite_db *sqlite_of(struct db *db)
{
	return container_of(db, struct sqlite_db, db);
}

static int failure(const struct connection *connection, struct error *err)
{
	int code = sqlite3_errcode(connection->handle) & 0xff;
	enum error_kind kind = code == SQLITE_FULL   ? ERR_CAPACITY
			       : code == SQLITE_BUSY ? ERR_UNAVAILABLE
						     : ERR_INTERNAL;
	return error_set(err, kind, "database: %s", sqlite3_errmsg(connection->handle));
}

static int execute(const struct connection *connection, const char *sql, struct error *err)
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

static int hand_row(sqlite3_stmt *statement, row_reader *reader, void *context, struct error *err)
{
	struct value columns[DB_COLUMNS_MAX] = { 0 };
	for (int i = 0; i < lesser(sqlite3_column_count(statement), DB_COLUMNS_MAX); i++) {
		int type = sqlite3_column_type(statement, i);
		if (type == SQLITE_NULL)
			columns[i].type = VALUE_NULL;
		else if (type == SQLITE_INTEGER)
			columns[i] = INT(sqlite3_column_int64(statement, i));
		else
			columns[i] = TEXT((const char *)sqlite3_column_text(statement, i));
	}
	return reader ? reader(context, columns, err) : 0;
}

static int run(struct db *db, const char *sql, const struct value *params, row_reader *reader,
	       void *context, struct error *err)
{
	struct sqlite_db *sqlite = sqlite_of(db);
	struct connection *connection =
		sqlite->in_transaction == fiber_self() ? &sqlite->writer : &sqlite->reader;
	sqlite3_stmt *statement = prepare(connection, sql);
	if (!statement)
		return failure(connection, err);
	int result = bind_all(statement, params) ? 0 : failure(connection, err);
	for (int status; result == 0 && (status = sqlite3_step(statement)) != SQLITE_DONE;)
		result = status == SQLITE_ROW ? hand_row(statement, reader, context, err)
					      : failure(connection, err);
	sqlite3_reset(statement);
	sqlite3_clear_bindings(statement);
	return result;
}

static void rollback(struct db *db)
{
	struct sqlite_db *sqlite = sqlite_of(db);
	struct error already_over;
	if (!sqlite3_get_autocommit(sqlite->writer.handle))
		execute(&sqlite->writer, "ROLLBACK", &already_over);
	sqlite->in_transaction = NULL;
	gate_leave(&sqlite->writing);
}

static int begin(struct db *db, enum durability durability, const char *subject, struct error *err)
{
	struct sqlite_db *sqlite = sqlite_of(db);
	gate_enter(&sqlite->writing);
	sqlite->in_transaction = fiber_self();
	const char *sql = durability == DURABLE ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
						: "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE";
	if (execute(&sqlite->writer, sql, err) == 0)
		return 0;
	rollback(db);
	return -1;
}

static int commit_on_worker(void *writer, struct error *err)
{
	return execute(writer, "COMMIT", err);
}

static int commit(struct db *db, struct error *err)
{
	int result = fiber_offload(commit_on_worker, &sqlite_of(db)->writer, err);
	rollback(db);
	return result;
}

static int truncate_log_on_worker(void *writer, struct error *err)
{
	return execute(writer, "PRAGMA wal_checkpoint(TRUNCATE)", err);
}

static int erase_old_pages(struct db *db, struct error *err)
{
	struct sqlite_db *sqlite = sqlite_of(db);
	HOLD_GATE(&sqlite->writing);
	return fiber_offload(truncate_log_on_worker, &sqlite->writer, err);
}

static const struct db_ops sqlite_ops = {
	run, begin, commit, rollback, .erase_old_pages = erase_old_pages,
};

/* The daemon may not search the folders above its own, so the path must stay relative. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
	return text_format(out, (size_t)size, "%s", path) ? SQLITE_OK : SQLITE_CANTOPEN;
}

static int connect_to(struct connection *connection, const char *path, const char *setup,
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
	return execute(connection, setup, err);
}

struct db *sqlite_open(const char *path, struct error *err)
{
	auto_free struct sqlite_db *sqlite = xzalloc(sizeof(*sqlite));
	sqlite->db.ops = &sqlite_ops;
	if (connect_to(&sqlite->writer, path,
		       "PRAGMA busy_timeout = 1000; PRAGMA journal_mode = WAL; "
		       "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; "
		       "PRAGMA secure_delete = ON",
		       err) == 0 &&
	    connect_to(&sqlite->reader, path, "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY",
		       err) == 0)
		return &take(sqlite)->db;
	sqlite3_close(sqlite->writer.handle);
	sqlite3_close(sqlite->reader.handle);
	error_wrap(err, "open %s", path);
	return NULL;
}

uint64_t sqlite_heap_bytes(void)
{
	return (uint64_t)sqlite3_memory_used();
}
