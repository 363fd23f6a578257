#include "store/sql/pg_link.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/id.h"
#include "base/watch.h"
#include "store/sql/pg_dial.h"
#include "store/sql/pg_values.h"

#define PREPARED_MAX 512
#define POLL_MS 100

/* Whoever waits for a lock outlasts a holder that is frozen or cut off. */
#define SETTINGS(is_local)                                                        \
	"set_config('idle_in_transaction_session_timeout', '5s', " is_local "), " \
	"set_config('lock_timeout', '8s', " is_local "), "                        \
	"set_config('statement_timeout', '15s', " is_local "), "                  \
	"set_config('jit', 'off', " is_local "), "                                \
	"set_config('synchronous_commit', "                                       \
	"replace(current_setting('synchronous_commit'), 'off', 'on'), " is_local ")"

/* Behind a pooler, these would be about its connection, and stay with it. */
#define SESSION_SETTINGS                                             \
	"SELECT set_config(name, value, false) FROM (VALUES "        \
	"('client_connection_check_interval', '1s'), "               \
	"('tcp_user_timeout', '5s'), ('tcp_keepalives_idle', '5'), " \
	"('tcp_keepalives_interval', '1'), "                         \
	"('default_transaction_isolation', 'read committed')) AS settings (name, value)"

struct prepared {
	char *key; /* the parameters' types, and the text */
	char name[64];
	bool is_accepted;
	UT_hash_handle hh;
};

struct pg_link {
	PGconn *connection;
	struct watch *watch;
	struct pg_liveness *liveness;
	struct prepared *prepared;
	uint64_t names_used;
	char name_suffix[ID_DIGITS + 1]; /* behind a pooler, where sessions are shared */
	int64_t opened_at;
	bool is_broken;

	bool is_set_up;
	bool is_pooled; /* each transaction may get another session of the server's */
	bool can_prepare;
};

static int break_link(struct pg_link *link, struct error *err)
{
	link->is_broken = true;
	return pg_unavailable(pq.errorMessage(link->connection), err);
}

/* Finds or names the prepared form of a statement. NULL if there is no room for another. */
static struct prepared *prepared_for(struct pg_link *link, const char *sql,
				     const struct pg_arguments *arguments)
{
	scoped(buffer) key = { 0 };
	for (int i = 0; i < arguments->count; i++)
		buffer_add_uint(&key, 1, 'A' + arguments->types[i]);
	buffer_add_text(&key, " ");
	buffer_add_text(&key, sql);
	struct prepared *prepared;
	HASH_FIND(hh, link->prepared, key.at, key.len, prepared);
	if (prepared || HASH_COUNT(link->prepared) >= PREPARED_MAX)
		return prepared;
	prepared = xzalloc(sizeof(*prepared));
	prepared->key = xstrdup(buffer_text(&key));
	text_print(prepared->name, "s%" PRIu64 "_%s", link->names_used++, link->name_suffix);
	HASH_ADD_KEYPTR(hh, link->prepared, prepared->key, key.len, prepared);
	return prepared;
}

/* One round trip. */
struct exchange {
	struct pg_link *link;
	int64_t began_at, deadline;
	struct prepared *preparing[2 * PG_PIPELINE_MAX]; /* for each answer that is due, or NULL */
	size_t due;
	PGresult *outcome; /* the first failure, or else the last result */
};

static void exchange_clear(struct exchange *exchange)
{
	pq.clear(exchange->outcome);
}

static bool enqueue(struct exchange *exchange, const struct pg_statement *statement)
{
	PGconn *connection = exchange->link->connection;
	scoped(pg_arguments) arguments = { 0 };
	pg_arguments_fill(&arguments, statement->params);
	struct prepared *prepared = NULL;
	if (exchange->link->can_prepare)
		prepared = prepared_for(exchange->link, statement->sql, &arguments);
	if (prepared && !prepared->is_accepted) {
		exchange->preparing[exchange->due++] = prepared;
		if (!pq.sendPrepare(connection, prepared->name, statement->sql, arguments.count,
				    arguments.types))
			return false;
	}
	exchange->due++;
	if (prepared)
		return pq.sendQueryPrepared(connection, prepared->name, arguments.count,
					    arguments.texts, NULL, NULL, 0);
	return pq.sendQueryParams(connection, statement->sql, arguments.count, arguments.types,
				  arguments.texts, NULL, NULL, 0);
}

/* An interrupt does not end the wait, and stays set. */
static void wait_briefly(struct watch *watch, bool (*wait)(struct watch *, int64_t))
{
	bool was_interrupted = fiber_interrupted();
	fiber_clear_interrupt();
	wait(watch, deadline_in(POLL_MS));
	if (was_interrupted)
		fiber_interrupt(fiber_self());
}

static int check_still_answering(const struct exchange *exchange, struct error *err)
{
	struct pg_liveness *liveness = exchange->link->liveness;
	if (now_ms() >= exchange->deadline)
		return error_set(err, ERR_UNAVAILABLE, "database: no answer in time");
	if (now_ms() - exchange->began_at >= PG_SILENCE_MS)
		return liveness->check(liveness, err);
	return 0;
}

/* Waits until libpq can give its next result without waiting. */
static int await_result(struct exchange *exchange, struct error *err)
{
	struct pg_link *link = exchange->link;
	for (bool has_waited = false; pq.isBusy(link->connection); has_waited = true) {
		if (has_waited && check_still_answering(exchange, err) < 0) {
			link->is_broken = true;
			return -1;
		}
		int unsent = pq.flush(link->connection);
		if (unsent < 0)
			return break_link(link, err);
		if (!pq.isBusy(link->connection)) /* a flush may read too */
			break;
		wait_briefly(link->watch, unsent ? watch_writable : watch_readable);
		if (!pq.consumeInput(link->connection))
			return break_link(link, err);
	}
	if (pq.status(link->connection) != CONNECTION_OK)
		return break_link(link, err);
	return 0;
}

static bool succeeded(const PGresult *result)
{
	ExecStatusType status = pq.resultStatus(result);
	return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
}

/* Each answer is a result and then NULL, and the pipeline's end follows the last. */
static int collect(struct exchange *exchange, struct error *err)
{
	for (size_t answered = 0; answered <= exchange->due;) {
		if (await_result(exchange, err) < 0)
			return -1;
		PGresult *result = pq.getResult(exchange->link->connection);
		if (!result) {
			answered++;
			continue;
		}
		if (pq.resultStatus(result) == PGRES_PIPELINE_SYNC) {
			pq.clear(result);
			return 0;
		}
		if (answered < exchange->due && exchange->preparing[answered])
			exchange->preparing[answered]->is_accepted = succeeded(result);
		if (!exchange->outcome || succeeded(exchange->outcome)) {
			pq.clear(exchange->outcome);
			exchange->outcome = take(result);
		}
		pq.clear(result);
	}
	return break_link(exchange->link, err);
}

static bool enqueue_begin(struct exchange *exchange)
{
	/* A statement must see what was committed while its transaction waited for a lock. */
	if (!enqueue(exchange, &(struct pg_statement){ "BEGIN ISOLATION LEVEL READ COMMITTED" }))
		return false;
	if (!exchange->link->is_pooled)
		return true;
	return enqueue(exchange, &(struct pg_statement){ "SELECT " SETTINGS("true") });
}

static int exchange_run(struct pg_link *link, const struct pg_request *request, int64_t deadline,
			struct error *err)
{
	scoped(exchange) exchange = { link, now_ms(), deadline };
	if (request->begins && !enqueue_begin(&exchange))
		return break_link(link, err);
	FOREACH(statement, request->statements)
		if (statement->sql && !enqueue(&exchange, statement))
			return break_link(link, err);
	if (!pq.pipelineSync(link->connection))
		return break_link(link, err);
	if (collect(&exchange, err) < 0)
		return -1;
	link->liveness->heard_at = now_ms();
	link->liveness->reassured = 0;
	if (!succeeded(exchange.outcome)) {
		link->is_broken = !pg_explain(exchange.outcome, err);
		return -1;
	}
	if (!request->reader)
		return 0;
	return pg_deliver_rows(exchange.outcome, request->reader, request->context, err);
}

static int read_number(void *number, const struct value *columns, struct error *err)
{
	*(int64_t *)number = columns[0].number;
	return 0;
}

static int ask_number(struct pg_link *link, const char *sql, int64_t deadline, int64_t *number,
		      struct error *err)
{
	const struct pg_request request = { { { sql } }, read_number, number };
	return exchange_run(link, &request, deadline, err);
}

/* A pooler that carries prepared statements from one session to the next, as PgBouncer does from
 * 1.21 on, gives them names of its own. So one that the server knows by our name is not carried. */
static int ask_whether_pooler_prepares(struct pg_link *link, int64_t deadline, struct error *err)
{
	text_copy(link->name_suffix, id_digits(id_new("").text).text);
	auto_free char *probe =
		xformat("SELECT count(*) FROM pg_prepared_statements WHERE name = 's0_%s'",
			link->name_suffix);
	auto_free char *removal = xformat("DEALLOCATE s0_%s", link->name_suffix);
	if (exchange_run(link, &(struct pg_request){ { { "BEGIN" } } }, deadline, err) < 0)
		return -1;
	int64_t is_known;
	link->can_prepare = true;
	if (ask_number(link, probe, deadline, &is_known, err) < 0)
		return -1;
	link->can_prepare = false;
	const struct pg_request with_removal = { { { removal }, { "COMMIT" } } };
	const struct pg_request without = { { { "COMMIT" } } };
	if (exchange_run(link, is_known ? &with_removal : &without, deadline, err) < 0)
		return -1;
	link->can_prepare = !is_known;
	return 0;
}

/* A pooler tells its clients a process id of its own making. */
static int set_up(struct pg_link *link, int64_t deadline, struct error *err)
{
	int64_t pid;
	if (ask_number(link, "SELECT pg_backend_pid()", deadline, &pid, err) < 0)
		return -1;
	link->is_pooled = pid != pq.backendPID(link->connection);
	link->liveness->is_pooled = link->is_pooled;
	if (link->is_pooled)
		return ask_whether_pooler_prepares(link, deadline, err);
	const struct pg_request settings = { { { "SELECT " SETTINGS("false") },
					       { SESSION_SETTINGS } } };
	if (exchange_run(link, &settings, deadline, err) < 0)
		return -1;
	link->can_prepare = true;
	return 0;
}

int pg_link_run(struct pg_link *link, const struct pg_request *request, struct error *err)
{
	int64_t deadline = deadline_in(request->timeout_ms ?: PG_TIMEOUT_MS);
	if (link->is_broken)
		return pg_unavailable("", err);
	if (!link->is_set_up && set_up(link, deadline, err) < 0) {
		link->is_broken = true;
		return -1;
	}
	link->is_set_up = true;
	return exchange_run(link, request, deadline, err);
}

bool pg_link_broken(const struct pg_link *link)
{
	return link->is_broken;
}

void pg_link_break(struct pg_link *link)
{
	link->is_broken = true;
}

bool pg_link_usable(const struct pg_link *link, int64_t outage_at)
{
	if (link->is_broken || link->opened_at <= outage_at)
		return false;
	/* A server sends an idle link nothing, unless it is closing it. */
	struct pollfd input = { watch_fd(link->watch), POLLIN };
	return poll(&input, 1, 0) == 0;
}

static void ignore_server_message(void *context, const char *message)
{
}

static int make_asynchronous(struct pg_link *link, struct error *err)
{
	pq.setNoticeProcessor(link->connection, ignore_server_message, NULL);
	if (pq.setnonblocking(link->connection, true) < 0)
		return break_link(link, err);
	if (!pq.enterPipelineMode(link->connection))
		return break_link(link, err);
	/* libpq closes its own descriptor. */
	int copy = fcntl(pq.socket(link->connection), F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return error_sys(err, "watch the database");
	link->watch = watch_new(copy, err);
	if (!link->watch)
		return -1;
	return 0;
}

struct pg_link *pg_link_open(const struct pg_target *target, struct pg_liveness *liveness,
			     struct error *err)
{
	owned(pg_link) link = xzalloc(sizeof(*link));
	link->connection = pg_dial(target, err);
	if (!link->connection || make_asynchronous(link, err) < 0)
		return NULL;
	link->liveness = liveness;
	link->opened_at = now_ms();
	liveness->heard_at = link->opened_at;
	return take(link);
}

void pg_link_free(struct pg_link *link)
{
	if (!link)
		return;
	struct prepared *prepared = link->prepared;
	HASH_CLEAR(hh, link->prepared);
	while (prepared) {
		struct prepared *next = prepared->hh.next;
		free(prepared->key);
		free(prepared);
		prepared = next;
	}
	watch_free(link->watch);
	pq.finish(link->connection);
	free(link);
}
