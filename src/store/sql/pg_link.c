#include "store/sql/pg_link.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/watch.h"
#include "store/sql/pg_dial.h"
#include "store/sql/pg_values.h"

#define PREPARED_MAX 512
#define DEFAULT_TIMEOUT_MS SECONDS(20)
#define POLL_MS 100

/* Whoever waits for a lock outlasts a holder that is frozen or cut off. A statement must see what
 * was committed while its transaction waited for the lock, hence the isolation level. */
#define SETTINGS                                                                              \
	"SELECT set_config(name, value, false) FROM (VALUES "                                 \
	"('idle_in_transaction_session_timeout', '5s'), ('lock_timeout', '8s'), "             \
	"('statement_timeout', '15s'), ('client_connection_check_interval', '1s'), "          \
	"('tcp_user_timeout', '5s'), ('tcp_keepalives_idle', '5'), "                          \
	"('tcp_keepalives_interval', '1'), ('jit', 'off'), "                                  \
	"('default_transaction_isolation', 'read committed'), "                               \
	"('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'))" \
	") AS settings (name, value)"

struct prepared {
	char *key; /* the parameters' types, and the text */
	char name[24];
	bool is_accepted;
	UT_hash_handle hh;
};

struct pg_link {
	PGconn *connection;
	struct watch *watch;
	struct pg_liveness *liveness;
	struct prepared *prepared;
	uint64_t names_used;
	int64_t opened_at;
	bool is_broken;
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
	text_print(prepared->name, "s%" PRIu64, link->names_used++);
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
	struct prepared *prepared = prepared_for(exchange->link, statement->sql, &arguments);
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
	if (liveness && now_ms() - exchange->began_at >= PG_SILENCE_MS)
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

int pg_link_run(struct pg_link *link, const struct pg_request *request, struct error *err)
{
	int64_t deadline = deadline_in(request->timeout_ms ?: DEFAULT_TIMEOUT_MS);
	scoped(exchange) exchange = { link, now_ms(), deadline };
	if (link->is_broken)
		return pg_unavailable("", err);
	FOREACH(statement, request->statements)
		if (statement->sql && !enqueue(&exchange, statement))
			return break_link(link, err);
	if (!pq.pipelineSync(link->connection))
		return break_link(link, err);
	if (collect(&exchange, err) < 0)
		return -1;
	if (link->liveness)
		link->liveness->heard_at = now_ms();
	if (!succeeded(exchange.outcome)) {
		link->is_broken = !pg_explain(exchange.outcome, err);
		return -1;
	}
	if (!request->reader)
		return 0;
	return pg_deliver_rows(exchange.outcome, request->reader, request->context, err);
}

int pg_link_read_notices(struct pg_link *link, int64_t deadline,
			 void (*reader)(void *context, const char *text), void *context,
			 struct error *err)
{
	PGnotify *notice = pq.notifies(link->connection);
	if (!notice) {
		watch_readable(link->watch, deadline);
		if (!pq.consumeInput(link->connection))
			return break_link(link, err);
		notice = pq.notifies(link->connection);
	}
	for (; notice; notice = pq.notifies(link->connection)) {
		reader(context, notice->extra);
		pq.freemem(notice);
	}
	return 0;
}

bool pg_link_broken(const struct pg_link *link)
{
	return link->is_broken;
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

static int set_up(struct pg_link *link, struct error *err)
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
	return pg_link_run(link, &(struct pg_request){ { { SETTINGS } }, .timeout_ms = SECONDS(3) },
			   err);
}

struct pg_link *pg_link_open(const struct pg_target *target, struct pg_liveness *liveness,
			     struct error *err)
{
	owned(pg_link) link = xzalloc(sizeof(*link));
	link->connection = pg_dial(target, err);
	if (!link->connection || set_up(link, err) < 0)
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
