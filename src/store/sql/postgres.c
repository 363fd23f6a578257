/* Advisory locks serialise transactions. A transaction without a subject holds one global lock
 * exclusively. One with a subject shares that lock, and holds the subject's own exclusively. */
#include "store/sql/postgres.h"

#include <xxhash.h>

#include "base/alloc.h"
#include "store/sql/pg_dial.h"
#include "store/sql/pg_notices.h"

/* Keys of two numbers never collide with a subject's, which is one. */
#define EVERYTHING "(1634300524, 1)"
#define EXTENDED_TIMEOUT_MS MINUTES(31)

struct postgres_db {
	struct db db;
	struct pg_server server;
	struct pg_pool pool;
	struct pg_outbox outbox;

	struct semaphore writing;
	struct pg_link *writer;
	uint64_t lock_timeouts;

	struct fiber *in_transaction;
	int64_t timeout_ms;
	bool has_failed;
	struct error failure; /* the transaction's first */
};

static struct postgres_db *postgres_of(struct db *db)
{
	return container_of(db, struct postgres_db, db);
}

/* The server would answer the COMMIT of a failed transaction with a rollback, and no error. */
static int run_in_transaction(struct postgres_db *postgres, struct pg_request *request,
			      struct error *err)
{
	request->timeout_ms = postgres->timeout_ms;
	if (!postgres->has_failed)
		postgres->has_failed =
			pg_link_run(postgres->writer, request, &postgres->failure) < 0;
	if (!postgres->has_failed)
		return 0;
	*err = postgres->failure;
	return -1;
}

static int run(struct db *db, const char *sql, const struct value *params, row_reader *reader,
	       void *context, struct error *err)
{
	struct postgres_db *postgres = postgres_of(db);
	struct pg_request request = { { { sql, params } }, reader, context };
	if (postgres->in_transaction == fiber_self())
		return run_in_transaction(postgres, &request, err);
	return pg_pool_run(&postgres->pool, &request, err);
}

static void end_transaction(struct postgres_db *postgres)
{
	if (postgres->writer && pg_link_broken(postgres->writer))
		pg_link_free(take(postgres->writer));
	postgres->in_transaction = NULL;
	postgres->has_failed = false;
	postgres->timeout_ms = 0;
	pg_outbox_hold(&postgres->outbox, false);
	semaphore_release(&postgres->writing);
}

static int send_rollback(struct postgres_db *postgres, struct error *err)
{
	if (pg_server_check_up(&postgres->server, err) < 0)
		return -1;
	return pg_link_run(postgres->writer, &(struct pg_request){ { { "ROLLBACK" } } }, err);
}

static void rollback(struct db *db)
{
	struct postgres_db *postgres = postgres_of(db);
	struct error err;
	if (postgres->writer && send_rollback(postgres, &err) < 0)
		pg_link_free(take(postgres->writer)); /* which ends the transaction as well */
	end_transaction(postgres);
}

static int commit(struct db *db, struct error *err)
{
	struct postgres_db *postgres = postgres_of(db);
	if (run_in_transaction(postgres, &(struct pg_request){ { { "COMMIT" } } }, err) < 0) {
		rollback(db);
		return -1;
	}
	end_transaction(postgres);
	return 0;
}

/* Tries the link that is there, and a new one if that turns out to be broken. */
static int run_on_writer(struct postgres_db *postgres, const struct pg_request *request,
			 struct error *err)
{
	if (pg_server_check_up(&postgres->server, err) < 0)
		return -1;
	if (postgres->writer && pg_link_usable(postgres->writer, postgres->server.outage_at)) {
		int result = pg_link_run(postgres->writer, request, err);
		if (!pg_link_broken(postgres->writer))
			return result;
	}
	pg_link_free(take(postgres->writer));
	postgres->writer = pg_server_connect(&postgres->server, err);
	if (!postgres->writer)
		return -1;
	return pg_link_run(postgres->writer, request, err);
}

static int take_locks(struct postgres_db *postgres, enum durability durability, const char *subject,
		      struct error *err)
{
	struct pg_request request = { { { "BEGIN" } } };
	size_t count = 1;
	if (durability == LAZY)
		request.statements[count++].sql = "SET LOCAL synchronous_commit = off";
	const struct value *key = PARAMS(INT(subject ? XXH64(subject, strlen(subject), 0) : 0));
	if (subject) {
		request.statements[count++].sql = "SELECT pg_advisory_xact_lock_shared" EVERYTHING;
		request.statements[count] =
			(struct pg_statement){ "SELECT pg_advisory_xact_lock($1)", key };
	} else {
		request.statements[count].sql = "SELECT pg_advisory_xact_lock" EVERYTHING;
	}
	if (run_on_writer(postgres, &request, err) == 0)
		return 0;
	if (err->cause == &db_lock_timeout)
		postgres->lock_timeouts++;
	return -1;
}

static int begin(struct db *db, enum durability durability, const char *subject, struct error *err)
{
	struct postgres_db *postgres = postgres_of(db);
	uint64_t lock_timeouts = postgres->lock_timeouts;
	if (pg_server_check_up(&postgres->server, err) < 0)
		return -1;
	semaphore_acquire(&postgres->writing);
	/* A fiber ahead of us has waited in vain for the lock, and so would each in the queue. */
	if (postgres->lock_timeouts != lock_timeouts) {
		end_transaction(postgres);
		error_fill(err, ERR_UNAVAILABLE, "database: %s", db_lock_timeout.description);
		err->cause = &db_lock_timeout;
		return -1;
	}
	if (take_locks(postgres, durability, subject, err) < 0) {
		rollback(db);
		return -1;
	}
	postgres->in_transaction = fiber_self();
	return 0;
}

static int extend_timeouts(struct db *db, struct error *err)
{
	struct postgres_db *postgres = postgres_of(db);
	if (postgres->in_transaction != fiber_self())
		return error_set(err, ERR_INTERNAL, "database: no transaction is open");
	postgres->timeout_ms = EXTENDED_TIMEOUT_MS;
	struct pg_request request = { {
		{ "SET LOCAL statement_timeout = '30min'" },
		{ "SET LOCAL lock_timeout = '1min'" },
		{ "SET LOCAL idle_in_transaction_session_timeout = '1min'" },
	} };
	return run_in_transaction(postgres, &request, err);
}

/* Old pages are in the server's own files and backups, which only its operator can erase. */
static int erase_old_pages(struct db *db, struct error *err)
{
	return 0;
}

static const struct db_ops postgres_ops = {
	.query = run,
	.begin = begin,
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
	postgres->db = (struct db){ .ops = &postgres_ops, .bytewise_collation = " COLLATE \"C\"" };
	pg_server_init(&postgres->server, target);
	pg_pool_init(&postgres->pool, &postgres->server);
	postgres->outbox.pool = &postgres->pool;
	return &postgres->db;
}

void postgres_notify(struct db *db, const char *channel, const char *text)
{
	struct postgres_db *postgres = postgres_of(db);
	if (postgres->in_transaction && postgres->in_transaction == fiber_self())
		pg_outbox_hold(&postgres->outbox, true);
	pg_outbox_add(&postgres->outbox, channel, text);
}

int postgres_listen(struct db *db, const char *const *channels, notice_reader *reader,
		    void *context, struct error *err)
{
	return pg_listen(&postgres_of(db)->server, channels, reader, context, err);
}
