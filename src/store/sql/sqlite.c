/* In WAL mode readers never wait, so a read starts on the loop's thread, through
 * a connection of its own. One that turns out to be slow starts over on a worker. A slow write
 * cannot start over, so it shares the thread as it goes. Commits, which wait for the disk, go to a
 * worker too. */
#include "store/sql/sqlite.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/fiber.h"
#include "store/sql/sqlite_connection.h"

#define SLOW_AFTER_US 1000
#define CHECKPOINT_AT_PAGES 250 /* writers wait for a checkpoint, so it is kept short */
#define LOG_OVERGROWN_AT_PAGES 4000
#define LOG_ROOM MIB(16)
#define INDEX_REPAIRS_MAX 3

/* Any read opens the log, and a writer's builds the log's index if that is not whole. */
#define TRIVIAL_READ "SELECT 1 FROM sqlite_schema LIMIT 1"

struct sqlite_db {
	struct db db;
	struct connection reader, slow_reader, writer;
	struct semaphore reading_slowly, writing;
	struct fiber *in_transaction;
	_Atomic int log_pages;
};

static struct sqlite_db *sqlite_of(struct db *db)
{
	return container_of(db, struct sqlite_db, db);
}

/* The time counts from the first check, so a short statement is not slow even on a busy host. */
static int is_slow(void *first_check_us)
{
	int64_t *first = first_check_us;
	if (!*first)
		*first = now_us();
	return now_us() - *first >= SLOW_AFTER_US;
}

static int share_if_slow(void *first_check_us)
{
	if (is_slow(first_check_us))
		fiber_share();
	return 0;
}

static int run_on_loop(struct connection *connection, struct query *query,
		       int (*should_stop)(void *), struct error *err)
{
	int64_t first_check_us = 0;
	query->connection = connection;
	return query_run(query, should_stop, &first_check_us, err);
}

/* This replaces SQLite's own hook, which would run checkpoints without telling the log's size. */
static int note_log_size(void *context, sqlite3 *writer, const char *schema, int log_pages)
{
	struct sqlite_db *sqlite = context;
	sqlite->log_pages = log_pages;
	return SQLITE_OK;
}

/* Copies the log into the database, as far as readers allow. It blocks, and waits for nobody. */
static int checkpoint(void *writer, struct error *err)
{
	return connection_execute(writer, "PRAGMA wal_checkpoint(PASSIVE)", err);
}

/* The log starts over only after a checkpoint during which nobody reads. Slow reads that follow
 * each other would leave no such moment, and the log would fill the disk. */
static void let_log_start_over(struct sqlite_db *sqlite)
{
	HOLD_SEMAPHORE(&sqlite->writing);
	struct error tried_again_later;
	fiber_offload(checkpoint, &sqlite->writer, &tried_again_later);
	sqlite->log_pages = 0;
}

static int query_on_worker(void *query, struct error *err)
{
	return query_run(query, NULL, NULL, err);
}

static int try_read(struct sqlite_db *sqlite, struct query *query, struct error *err)
{
	if (run_on_loop(&sqlite->reader, query, is_slow, err) == 0)
		return 0;
	if (err->kind != ERR_TIMEOUT)
		return -1;
	query_clear(query);
	HOLD_SEMAPHORE(&sqlite->reading_slowly);
	if (sqlite->log_pages >= LOG_OVERGROWN_AT_PAGES)
		let_log_start_over(sqlite);
	query->connection = &sqlite->slow_reader;
	return fiber_offload(query_on_worker, query, err);
}

static int repair_index_on_worker(void *writer, struct error *err)
{
	return connection_execute(writer, TRIVIAL_READ, err);
}

static int repair_index(struct sqlite_db *sqlite, struct error *err)
{
	HOLD_SEMAPHORE(&sqlite->writing);
	return fiber_offload(repair_index_on_worker, &sqlite->writer, err);
}

/* A reader that finds the index torn has met a commit under way, or one whose process has died. */
static int read_committed(struct sqlite_db *sqlite, struct query *query, struct error *err)
{
	for (int repairs = 0; try_read(sqlite, query, err) < 0; repairs++) {
		if (err->cause != &sqlite_torn_index || repairs == INDEX_REPAIRS_MAX)
			return -1;
		if (repair_index(sqlite, err) < 0)
			return -1;
	}
	return 0;
}

static int deliver_rows(const struct query *query, row_reader *reader, void *context,
			struct error *err)
{
	struct value columns[DB_COLUMNS_MAX] = { 0 };
	int64_t first_check_us = 0;
	for (struct bytes rows = buffer_bytes(&query->rows); rows.len;) {
		share_if_slow(&first_check_us);
		query_split_row(query, &rows, columns);
		if (reader(context, columns, err) < 0)
			return -1;
	}
	return 0;
}

static int run(struct db *db, const char *sql, const struct value *params, row_reader *reader,
	       void *context, struct error *err)
{
	struct sqlite_db *sqlite = sqlite_of(db);
	scoped(query) query = { .sql = sql, .params = params };
	int result;
	if (sqlite->in_transaction == fiber_self())
		result = run_on_loop(&sqlite->writer, &query, share_if_slow, err);
	else
		result = read_committed(sqlite, &query, err);
	if (result < 0 || !reader)
		return result;
	return deliver_rows(&query, reader, context, err);
}

static void rollback(struct db *db)
{
	struct sqlite_db *sqlite = sqlite_of(db);
	struct error already_over;
	if (!sqlite3_get_autocommit(sqlite->writer.handle))
		connection_execute(&sqlite->writer, "ROLLBACK", &already_over);
	sqlite->in_transaction = NULL;
	semaphore_release(&sqlite->writing);
}

static int begin(struct db *db, enum durability durability, const char *subject, struct error *err)
{
	struct sqlite_db *sqlite = sqlite_of(db);
	semaphore_acquire(&sqlite->writing);
	sqlite->in_transaction = fiber_self();
	const char *sql = durability == DURABLE ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
						: "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE";
	if (connection_execute(&sqlite->writer, sql, err) < 0) {
		rollback(db);
		return -1;
	}
	return 0;
}

static int commit_on_worker(void *context, struct error *err)
{
	struct sqlite_db *sqlite = context;
	if (connection_execute(&sqlite->writer, "COMMIT", err) < 0)
		return -1;
	struct error tried_again_later;
	if (sqlite->log_pages >= CHECKPOINT_AT_PAGES)
		checkpoint(&sqlite->writer, &tried_again_later);
	return 0;
}

static int commit(struct db *db, struct error *err)
{
	int result = fiber_offload(commit_on_worker, sqlite_of(db), err);
	rollback(db);
	return result;
}

/* With blocks of its own, the log takes commits while another program keeps the disk full. Where
 * they cannot be had, the database works as it would without them. */
static void reserve_log_room(const struct connection *writer)
{
	const char *log = sqlite3_filename_wal(sqlite3_db_filename(writer->handle, "main"));
	auto_fd int fd = open(log, O_WRONLY | O_CLOEXEC);
	if (fd >= 0)
		fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, LOG_ROOM);
}

static int truncate_log_on_worker(void *writer, struct error *err)
{
	if (connection_execute(writer, "PRAGMA wal_checkpoint(TRUNCATE)", err) < 0)
		return -1;
	reserve_log_room(writer);
	return 0;
}

static int erase_old_pages(struct db *db, struct error *err)
{
	struct sqlite_db *sqlite = sqlite_of(db);
	HOLD_SEMAPHORE(&sqlite->writing);
	return fiber_offload(truncate_log_on_worker, &sqlite->writer, err);
}

/* SQLite sets a transaction no time limit. */
static int extend_timeouts(struct db *db, struct error *err)
{
	return 0;
}

/* Transactions take turns here, so each holds every lock, and they commit in the order of time. */
static int lock(struct db *db, const char *name, enum lock_mode mode, struct error *err)
{
	return 0;
}

static int take_timestamp(struct db *db, int64_t *ms, struct error *err)
{
	*ms = wall_ms();
	return 0;
}

static int find_horizon(struct db *db, int64_t *ms, struct error *err)
{
	*ms = NEVER;
	return 0;
}

static const struct db_ops sqlite_ops = {
	.query = run,
	.begin = begin,
	.lock = lock,
	.take_timestamp = take_timestamp,
	.find_horizon = find_horizon,
	.commit = commit,
	.rollback = rollback,
	.extend_timeouts = extend_timeouts,
	.erase_old_pages = erase_old_pages,
};

/* Each connection opens the log at once, which had better not wait until descriptors are short. The
 * writer comes first, because readers cannot build the log's index. */
static int connect_all(struct sqlite_db *sqlite, const char *path, struct error *err)
{
	static const char writer_setup[] = "PRAGMA busy_timeout = 1000; PRAGMA journal_mode = WAL; "
					   "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; "
					   "PRAGMA secure_delete = ON; " TRIVIAL_READ;
	static const char reader_setup[] = "PRAGMA temp_store = MEMORY; " TRIVIAL_READ;
	if (connection_open(&sqlite->writer, path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
			    writer_setup, err) < 0)
		return -1;
	sqlite3_wal_hook(sqlite->writer.handle, note_log_size, sqlite);
	if (connection_open(&sqlite->reader, path, SQLITE_OPEN_READONLY, reader_setup, err) < 0)
		return -1;
	return connection_open(&sqlite->slow_reader, path, SQLITE_OPEN_READONLY, reader_setup, err);
}

/* The writer goes last, since closing it drops the whole process's locks on the log's index. */
static void disconnect_all(struct sqlite_db *sqlite)
{
	sqlite3_close(sqlite->reader.handle);
	sqlite3_close(sqlite->slow_reader.handle);
	sqlite3_close(sqlite->writer.handle);
}

struct db *sqlite_open(const char *path, struct error *err)
{
	auto_free struct sqlite_db *sqlite = xzalloc(sizeof(*sqlite));
	sqlite->db = (struct db){ .ops = &sqlite_ops, .bytewise_collation = "", .turn_us = 2000 };
	if (connect_all(sqlite, path, err) < 0) {
		disconnect_all(sqlite);
		error_prefix(err, "open %s", path);
		return NULL;
	}
	return &take(sqlite)->db;
}

uint64_t sqlite_heap_bytes(void)
{
	return (uint64_t)sqlite3_memory_used();
}
