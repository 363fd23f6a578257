#include "store/sql/pg_link.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/watch.h"
#include "store/sql/pg_dial.h"

#define PREPARED_MAX 512
#define PATIENCE_MS SECONDS(20)
#define GLANCE_MS 100

enum {
	OID_BOOL = 16,
	OID_INT8 = 20,
	OID_INT2 = 21,
	OID_INT4 = 23,
	OID_TEXT = 25,
	OID_NUMERIC = 1700
};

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
	struct pg_pulse *pulse;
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

/* Parameters as libpq takes them. */
struct arguments {
	int count;
	Oid *types;
	const char **texts;
	char (*digits)[24];
};

static void arguments_clear(struct arguments *arguments)
{
	free(arguments->types);
	free(arguments->texts);
	free(arguments->digits);
}

static void arguments_fill(struct arguments *arguments, const struct value *params)
{
	size_t count = 0;
	while (params && params[count].type != VALUE_END)
		count++;
	*arguments = (struct arguments){ (int)count, xzalloc((count + 1) * sizeof(Oid)),
					 xzalloc((count + 1) * sizeof(char *)),
					 xzalloc((count + 1) * sizeof(*arguments->digits)) };
	for (size_t i = 0; i < count; i++) {
		if (params[i].type == VALUE_INT) {
			text_print(arguments->digits[i], "%" PRId64, params[i].number);
			arguments->types[i] = OID_INT8;
			arguments->texts[i] = arguments->digits[i];
		} else if (params[i].type == VALUE_TEXT) {
			arguments->types[i] = OID_TEXT;
			arguments->texts[i] = params[i].text;
		}
	}
}

/* NULL if there is no room for another. */
static struct prepared *prepared_for(struct pg_link *link, const char *sql,
				     const struct arguments *arguments)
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
	scoped(arguments) arguments = { 0 };
	arguments_fill(&arguments, statement->params);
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

static void glance(struct watch *watch, bool (*wait)(struct watch *, int64_t))
{
	bool was_interrupted = fiber_interrupted();
	fiber_clear_interrupt();
	wait(watch, deadline_in(GLANCE_MS));
	if (was_interrupted)
		fiber_interrupt(fiber_self());
}

static int check_patience(const struct exchange *exchange, struct error *err)
{
	struct pg_pulse *pulse = exchange->link->pulse;
	if (now_ms() >= exchange->deadline)
		return error_set(err, ERR_UNAVAILABLE, "database: no answer in time");
	if (pulse && now_ms() - exchange->began_at >= PG_SILENCE_MS)
		return pulse->check(pulse, err);
	return 0;
}

/* Until libpq can give its next result without waiting. */
static int await_result(struct exchange *exchange, struct error *err)
{
	struct pg_link *link = exchange->link;
	for (bool has_waited = false; pq.isBusy(link->connection); has_waited = true) {
		if (has_waited && check_patience(exchange, err) < 0) {
			link->is_broken = true;
			return -1;
		}
		int unsent = pq.flush(link->connection);
		if (unsent < 0)
			return break_link(link, err);
		if (!pq.isBusy(link->connection)) /* a flush may read too */
			break;
		glance(link->watch, unsent ? watch_writable : watch_readable);
		if (!pq.consumeInput(link->connection))
			return break_link(link, err);
	}
	if (pq.status(link->connection) == CONNECTION_OK)
		return 0;
	return break_link(link, err);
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

/* By the start of the SQLSTATE; the first that fits counts. */
static const struct {
	const char *state;
	enum error_kind kind;
	const struct error_cause *cause;
	bool ends_link;
} failures[] = {
	{ "08", ERR_UNAVAILABLE, .ends_link = true },
	{ "22021", ERR_INVALID },                        /* not UTF-8 */
	{ "25006", ERR_UNAVAILABLE, .ends_link = true }, /* it has become read-only */
	{ "25P03", ERR_UNAVAILABLE, .ends_link = true }, /* we have held a lock for too long */
	{ "40", ERR_UNAVAILABLE },                       /* a deadlock */
	{ "53100", ERR_CAPACITY },                       /* its disk is full */
	{ "53", ERR_UNAVAILABLE },
	{ "54000", ERR_INVALID }, /* too long for an index */
	{ "55P03", ERR_UNAVAILABLE, &db_lock_timeout },
	{ "57P", ERR_UNAVAILABLE, .ends_link = true }, /* it shuts down */
	{ "57", ERR_UNAVAILABLE },                     /* the statement took too long */
	{ "58", ERR_UNAVAILABLE },
};

/* Without the error's detail, which may quote a row. */
static int explain(struct pg_link *link, const PGresult *result, struct error *err)
{
	const char *state = pq.resultErrorField(result, PG_DIAG_SQLSTATE);
	if (!state) { /* libpq's own */
		link->is_broken = true;
		return pg_unavailable(pq.resultErrorMessage(result), err);
	}
	error_fill(err, ERR_INTERNAL, "database: %s",
		   pq.resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: state);
	FOREACH(failure, failures) {
		if (!text_after(state, failure->state))
			continue;
		link->is_broken |= failure->ends_link;
		err->cause = failure->cause;
		return error_as(err, failure->kind);
	}
	return -1;
}

static struct value value_at(const PGresult *result, int row, int column)
{
	if (pq.getisnull(result, row, column))
		return (struct value){ .type = VALUE_NULL };
	const char *text = pq.getvalue(result, row, column);
	switch (pq.ftype(result, column)) {
	case OID_BOOL:
		return INT(*text == 't');
	case OID_INT2:
	case OID_INT4:
	case OID_INT8:
	case OID_NUMERIC:
		return INT(strtoll(text, NULL, 10));
	default:
		return TEXT(text);
	}
}

static int hand_rows(const PGresult *result, const struct pg_request *request, struct error *err)
{
	struct value columns[DB_COLUMNS_MAX] = { 0 };
	int width = lesser(pq.nfields(result), DB_COLUMNS_MAX);
	for (int row = 0; request->reader && row < pq.ntuples(result); row++) {
		if (row) /* a reader may parse long JSON */
			fiber_share();
		for (int column = 0; column < width; column++)
			columns[column] = value_at(result, row, column);
		if (request->reader(request->context, columns, err) < 0)
			return -1;
	}
	return 0;
}

int pg_link_run(struct pg_link *link, const struct pg_request *request, struct error *err)
{
	scoped(exchange)
		exchange = { link, now_ms(), deadline_in(request->patience_ms ?: PATIENCE_MS) };
	if (link->is_broken)
		return pg_unavailable("", err);
	FOREACH(statement, request->statements)
		if (statement->sql && !enqueue(&exchange, statement))
			return break_link(link, err);
	if (!pq.pipelineSync(link->connection))
		return break_link(link, err);
	if (collect(&exchange, err) < 0)
		return -1;
	if (link->pulse)
		link->pulse->heard_at = now_ms();
	if (succeeded(exchange.outcome))
		return hand_rows(exchange.outcome, request, err);
	return explain(link, exchange.outcome, err);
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
	/* All that a server says unasked is goodbye. */
	struct pollfd input = { watch_fd(link->watch), POLLIN };
	return !link->is_broken && link->opened_at > outage_at && poll(&input, 1, 0) == 0;
}

static void ignore_remark(void *context, const char *message)
{
}

static int set_up(struct pg_link *link, struct error *err)
{
	pq.setNoticeProcessor(link->connection, ignore_remark, NULL);
	if (pq.setnonblocking(link->connection, true) < 0 ||
	    !pq.enterPipelineMode(link->connection))
		return break_link(link, err);
	/* libpq closes its own descriptor. */
	int copy = fcntl(pq.socket(link->connection), F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return error_sys(err, "watch the database");
	link->watch = watch_new(copy, err);
	if (!link->watch)
		return -1;
	return pg_link_run(
		link, &(struct pg_request){ { { SETTINGS } }, .patience_ms = SECONDS(3) }, err);
}

struct pg_link *pg_link_open(const struct pg_target *target, struct pg_pulse *pulse,
			     struct error *err)
{
	owned(pg_link) link = xzalloc(sizeof(*link));
	link->connection = pg_dial(target, err);
	if (!link->connection || set_up(link, err) < 0)
		return NULL;
	link->pulse = pulse;
	link->opened_at = pulse->heard_at = now_ms();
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
