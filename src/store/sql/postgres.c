/* Every lock is an advisory one that ends with its transaction. That of a name has a negative key.
 * A transaction that has taken a timestamp shares the lock whose key is that time, which is how
 * readers find the horizon. */
#include "store/sql/postgres.h"

#include <xxhash.h>

#include "base/alloc.h"
#include "store/sql/pg_dial.h"
#include "store/sql/pg_pool.h"

#define TRANSACTIONS_MAX 3 /* and one that is BULK; the rest of the pool stays for reads */
#define LOCKS_REMEMBERED 8
#define EXTENDED_TIMEOUT_MS MINUTES(31)
#define TURN_US 50000

#define LOCK_SQL "SELECT pg_advisory_xact_lock($1)"
#define SHARED_LOCK_SQL "SELECT pg_advisory_xact_lock_shared($1)"
#define MS_OF(time) "CAST(floor(extract(epoch FROM " time ") * 1000) AS BIGINT)"

struct held_lock {
	int64_t key;
	enum lock_mode mode;
};

struct open_transaction {
	struct fiber *fiber; /* NULL if this place is free */
	struct semaphore *lane;
	struct pg_link *link;
	int64_t timeout_ms;
	struct held_lock locks[LOCKS_REMEMBERED]; /* the first few, which need no second request */
	size_t lock_count;
	bool has_failed;
	struct error failure; /* its first */
};

struct postgres_db {
	struct db db;
	struct pg_server server;
	struct pg_pool pool;

	struct semaphore usual_lane, bulk_lane;
	struct open_transaction open[TRANSACTIONS_MAX + 1];
	uint64_t lock_timeouts;
	int64_t timed_out_key; /* of the last */
};

static struct postgres_db *postgres_of(struct db *db)
{
	return container_of(db, struct postgres_db, db);
}

/* With NULL, finds a free place. */
static struct open_transaction *transaction_of(struct db *db, const struct fiber *fiber)
{
	FOREACH(each, postgres_of(db)->open)
		if (each->fiber == fiber)
			return each;
	return NULL;
}

/* The server would answer the COMMIT of a failed transaction with a rollback, and no error. */
static int run_in(struct open_transaction *open, struct pg_request *request, struct error *err)
{
	if (!open)
		return error_set(err, ERR_INTERNAL, "database: no transaction is open");
	request->timeout_ms = open->timeout_ms;
	if (!open->has_failed)
		open->has_failed = pg_link_run(open->link, request, &open->failure) < 0;
	if (!open->has_failed)
		return 0;
	*err = open->failure;
	return -1;
}

static int run(struct db *db, const char *sql, const struct value *params, row_reader *reader,
	       void *context, struct error *err)
{
	struct open_transaction *open = transaction_of(db, fiber_self());
	struct pg_request request = { { { sql, params } }, reader, context };
	if (open)
		return run_in(open, &request, err);
	return pg_pool_run(&postgres_of(db)->pool, &request, err);
}

static void end_transaction(struct db *db, struct open_transaction *open)
{
	struct semaphore *lane = open->lane;
	if (open->link)
		pg_pool_give_back(&postgres_of(db)->pool, open->link);
	*open = (struct open_transaction){ 0 };
	semaphore_release(lane);
}

static int send_rollback(struct db *db, struct pg_link *link, struct error *err)
{
	if (pg_server_check_up(&postgres_of(db)->server, err) < 0)
		return -1;
	return pg_link_run(link, &(struct pg_request){ { { "ROLLBACK" } } }, err);
}

static void rollback(struct db *db)
{
	struct open_transaction *open = transaction_of(db, fiber_self());
	struct error err;
	if (open->link && send_rollback(db, open->link, &err) < 0)
		pg_link_break(open->link); /* closing it ends the transaction as well */
	end_transaction(db, open);
}

static int commit(struct db *db, struct error *err)
{
	struct open_transaction *open = transaction_of(db, fiber_self());
	if (run_in(open, &(struct pg_request){ { { "COMMIT" } } }, err) < 0) {
		rollback(db);
		return -1;
	}
	end_transaction(db, open);
	return 0;
}

static int64_t key_of(const char *name)
{
	return (int64_t)(XXH64(name, strlen(name), 0) | 1ULL << 63);
}

static bool holds(const struct open_transaction *open, struct held_lock wanted)
{
	for (size_t i = 0; i < open->lock_count; i++) {
		const struct held_lock *held = &open->locks[i];
		if (held->key == wanted.key)
			if (held->mode == LOCK_EXCLUSIVE || wanted.mode == LOCK_SHARED)
				return true;
	}
	return false;
}

static void remember(struct open_transaction *open, struct held_lock lock)
{
	if (open->lock_count < COUNT(open->locks))
		open->locks[open->lock_count++] = lock;
}

static int lock(struct db *db, const char *name, enum lock_mode mode, struct error *err)
{
	struct open_transaction *open = transaction_of(db, fiber_self());
	const struct held_lock wanted = { key_of(name), mode };
	if (!open || holds(open, wanted))
		return 0;
	if (db_execute(db, mode == LOCK_SHARED ? SHARED_LOCK_SQL : LOCK_SQL,
		       PARAMS(INT(wanted.key)), err) < 0)
		return -1;
	remember(open, wanted);
	return 0;
}

static int run_on_borrowed(struct pg_pool *pool, struct open_transaction *open,
			   const struct pg_request *request, struct error *err)
{
	open->link = pg_pool_borrow(pool, err);
	if (!open->link)
		return -1;
	return pg_link_run(open->link, request, err);
}

/* A link that turns out to be broken has begun nothing, so a second one is tried. */
static int send_begin(struct pg_pool *pool, struct open_transaction *open,
		      enum durability durability, int64_t key, struct error *err)
{
	struct pg_request request = { { { LOCK_SQL, PARAMS(INT(key)) } }, .begins = true };
	if (durability != DURABLE)
		request.statements[1].sql = "SET LOCAL synchronous_commit = off";
	if (run_on_borrowed(pool, open, &request, err) == 0)
		return 0;
	if (!open->link || !pg_link_broken(open->link))
		return -1;
	pg_pool_give_back(pool, take(open->link));
	return run_on_borrowed(pool, open, &request, err);
}

static int begin(struct db *db, enum durability durability, const char *subject, struct error *err)
{
	struct postgres_db *postgres = postgres_of(db);
	uint64_t lock_timeouts = postgres->lock_timeouts;
	int64_t key = key_of(subject);
	if (pg_server_check_up(&postgres->server, err) < 0)
		return -1;
	struct semaphore *lane = durability == BULK ? &postgres->bulk_lane : &postgres->usual_lane;
	semaphore_acquire(lane);
	/* A fiber ahead of us has waited in vain for this lock, and so would each in the queue. */
	if (postgres->lock_timeouts != lock_timeouts && postgres->timed_out_key == key) {
		semaphore_release(lane);
		error_fill(err, ERR_UNAVAILABLE, "database: %s", db_lock_timeout.description);
		err->cause = &db_lock_timeout;
		return -1;
	}

	struct open_transaction *open = transaction_of(db, NULL);
	*open = (struct open_transaction){ fiber_self(), lane };
	if (send_begin(&postgres->pool, open, durability, key, err) == 0) {
		remember(open, (struct held_lock){ key, LOCK_EXCLUSIVE });
		return 0;
	}
	if (err->cause == &db_lock_timeout) {
		postgres->lock_timeouts++;
		postgres->timed_out_key = key;
	}
	rollback(db);
	return -1;
}

/* The clock is read once the lock is held. So a reader that has not seen the lock has a horizon
 * that is no later than this timestamp. */
static int take_timestamp(struct db *db, int64_t *ms, struct error *err)
{
	return db_number(
		db,
		"SELECT " MS_OF("clock_timestamp()") " FROM pg_advisory_xact_lock_shared(" MS_OF(
			"statement_timestamp()") ")",
		NULL, ms, err);
}

/* Only keys of the last minute count, so that no other program's lock is taken for a timestamp. */
static int find_horizon(struct db *db, int64_t *ms, struct error *err)
{
	return db_number(
		db,
		"SELECT least(now, (SELECT min(key) FROM ("
		"  SELECT CAST(classid AS BIGINT) << 32 | CAST(objid AS BIGINT) AS key FROM "
		"pg_locks "
		"  WHERE locktype = 'advisory' AND database = "
		"  (SELECT oid FROM pg_database WHERE datname = current_database())) AS keys "
		"WHERE key > now - 60000)) FROM " MS_OF("statement_timestamp()") " AS now",
		NULL, ms, err);
}

static int extend_timeouts(struct db *db, struct error *err)
{
	struct open_transaction *open = transaction_of(db, fiber_self());
	if (open)
		open->timeout_ms = EXTENDED_TIMEOUT_MS;
	struct pg_request request = { {
		{ "SET LOCAL statement_timeout = '30min'" },
		{ "SET LOCAL lock_timeout = '1min'" },
		{ "SET LOCAL idle_in_transaction_session_timeout = '1min'" },
	} };
	return run_in(open, &request, err);
}

/* Old pages are in the server's own files and backups, which only its operator can erase. */
static int erase_old_pages(struct db *db, struct error *err)
{
	return 0;
}

static const struct db_ops postgres_ops = {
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

struct db *postgres_open(const char *url, struct error *err)
{
	if (libpq_load(err) < 0)
		return NULL;
	struct pg_target target = { 0 };
	if (pg_target_init(&target, url, err) < 0) {
		pg_target_clear(&target);
		return NULL;
	}
	struct postgres_db *postgres = xzalloc(sizeof(*postgres));
	postgres->db = (struct db){ &postgres_ops, " COLLATE \"C\"", TURN_US };
	postgres->usual_lane.width = TRANSACTIONS_MAX;
	pg_server_init(&postgres->server, target);
	pg_pool_init(&postgres->pool, &postgres->server);
	return &postgres->db;
}
