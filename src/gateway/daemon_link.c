#include "gateway/daemon_link.h"

#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "base/fiber.h"
#include "gateway/gateway.h"

#define CONNECTION_TIMEOUT SECONDS(30)
#define ANSWER_TIMEOUT SECONDS(30)
#define DIAL_TIMEOUT MINUTES(2) /* a neighbour may have to wake */
#define ACCEPTED_AGAIN_AFTER 10
#define STALLED_AFTER SECONDS(5)

/* Without a daemon, a flood of denials must not crowd out the record of what was allowed. */
#define QUEUE_FOR_DENIALS KIB(128)
#define QUEUE_FOR_ALL MIB(1)
/* With a daemon, the guest is slowed down instead, and there is room for all that is under way. */
#define QUEUE_SLOWS_GUEST KIB(64)
#define QUEUE_WHILE_CONNECTED MIB(4)

struct question {
	uint64_t tag;
	struct buffer *answer;
	struct stream *dialled;
	bool is_answered;
	struct waitq waiting;
	struct question *prev, *next;
};

static struct {
	struct watch *listener;
	const struct daemon_handlers *handlers;
	struct stream *stream; /* NULL while the daemon is away */
	bool is_configured;
	struct waitq changed, disconnected;
	struct semaphore serving;

	struct buffer out, reports;
	uint64_t reports_lost;
	bool is_writing, is_stalled;
	bool is_batching; /* the writer will soon wake by itself, so a report need not wake it */
	struct waitq has_output;

	uint64_t last_tag;
	struct question *questions;
} daemon_link;

void daemon_send(enum gateway_message type, const struct buffer *fields)
{
	bool is_report = type == GATEWAY_REPORT;
	field_put(is_report ? &daemon_link.reports : &daemon_link.out, type, buffer_bytes(fields));
	if (!is_report || !daemon_link.is_batching)
		waitq_wake(&daemon_link.has_output);
}

static size_t report_queue_limit(bool is_allowed)
{
	if (daemon_link.stream)
		return QUEUE_WHILE_CONNECTED;
	return is_allowed ? QUEUE_FOR_ALL : QUEUE_FOR_DENIALS;
}

bool daemon_admit_report(bool is_allowed)
{
	if (daemon_link.reports.len > report_queue_limit(is_allowed)) {
		daemon_link.reports_lost++;
		return false;
	}
	return true;
}

bool daemon_keeps_up(void)
{
	return daemon_link.stream && daemon_link.reports.len < QUEUE_FOR_ALL / 2;
}

bool daemon_has_all_reports(void)
{
	return daemon_link.stream && !daemon_link.reports.len;
}

/* A daemon that takes nothing at all is as good as away, and traffic flows on without it. */
static bool must_slow_guest(void)
{
	return daemon_link.stream && !daemon_link.is_stalled &&
	       daemon_link.reports.len > QUEUE_SLOWS_GUEST;
}

void daemon_await_report_room(void)
{
	while (must_slow_guest() && !fiber_interrupted())
		if (!waitq_wait(&daemon_link.changed, deadline_in(STALLED_AFTER)))
			daemon_link.is_stalled = !fiber_interrupted();
}

static void send_lost_count(void)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, GF_KIND, REPORT_LOST);
	field_put_u64(&fields, GF_COUNT, daemon_link.reports_lost);
	daemon_link.reports_lost = 0;
	daemon_send(GATEWAY_REPORT, &fields);
}

/* Whatever the other fibers have queued in their turns goes out in one write. */
static void write_queued(void)
{
	if (daemon_link.reports_lost)
		send_lost_count();
	scoped(buffer) batch = daemon_link.reports;
	daemon_link.reports = (struct buffer){ 0 };
	buffer_add(&batch, buffer_bytes(&daemon_link.out));
	buffer_clear(&daemon_link.out);

	/* During the write, disconnect may take the stream from the link, but does not free it. */
	struct stream *stream = daemon_link.stream;
	struct error err;
	daemon_link.is_writing = true;
	if (stream_write(stream, buffer_bytes(&batch), NEVER, &err) < 0)
		stream_abort(stream);
	daemon_link.is_writing = false;
	daemon_link.is_stalled = false;
	waitq_wake(&daemon_link.changed);
}

/* After a write, reports gather for a moment. Any other message goes out at once. */
static void write_forever(void *unused)
{
	for (;;) {
		bool has_output = daemon_link.out.len || daemon_link.reports.len;
		daemon_link.is_batching = daemon_link.stream && has_output;
		if (!daemon_link.is_batching) {
			waitq_wait(&daemon_link.has_output, NEVER);
			continue;
		}
		write_queued();
		if (!daemon_link.stream || !daemon_link.out.len)
			waitq_wait(&daemon_link.has_output, deadline_in(GATEWAY_REPORT_DELAY_MS));
	}
}

static int check_refusal(struct bytes answer, struct error *err)
{
	const char *reason = field_get_text(answer, GF_REASON);
	if (!reason)
		return 0;
	error_set(err, (enum error_kind)field_get_u64(answer, GF_REFUSAL), "%s", reason);
	err->retry_after_s = (unsigned)field_get_u64(answer, GF_RETRY_AFTER);
	return -1;
}

static void await_connection(int64_t deadline)
{
	while (!daemon_link.stream && waitq_wait(&daemon_link.changed, deadline))
		continue;
}

static int put_question(enum gateway_message type, struct buffer *request,
			struct question *question, int64_t timeout, struct error *err)
{
	await_connection(deadline_in(CONNECTION_TIMEOUT));
	question->tag = ++daemon_link.last_tag;
	if (daemon_link.stream) {
		field_put_u64(request, GF_TAG, question->tag);
		daemon_send(type, request);
		DL_APPEND(daemon_link.questions, question);
		waitq_wait(&question->waiting, deadline_in(timeout));
		DL_DELETE(daemon_link.questions, question);
	}
	if (!question->is_answered)
		return error_set(err, ERR_CAPACITY, "the sandbox's server is away; try again");
	return check_refusal(buffer_bytes(question->answer), err);
}

int daemon_ask(enum gateway_message type, struct buffer *request, struct buffer *answer,
	       struct error *err)
{
	struct question question = { .answer = answer };
	return put_question(type, request, &question, ANSWER_TIMEOUT, err);
}

struct stream *daemon_dial(struct buffer *request, struct error *err)
{
	scoped(buffer) answer = { 0 };
	struct question question = { .answer = &answer };
	if (put_question(GATEWAY_DIAL, request, &question, DIAL_TIMEOUT, err) == 0)
		return question.dialled;
	stream_free(question.dialled);
	return NULL;
}

/* Returns the question, or NULL if nobody waits for it any more. */
static struct question *take_answer(struct bytes fields)
{
	uint64_t tag = field_get_u64(fields, GF_TAG);
	struct question *question;
	DL_SEARCH_SCALAR(daemon_link.questions, question, tag, tag);
	if (!question || question->is_answered)
		return NULL;
	buffer_add(question->answer, fields);
	question->is_answered = true;
	waitq_wake(&question->waiting);
	return question;
}

static void send_counters(void)
{
	const uint64_t each[] = { counters.tcp_open, counters.tcp_total, counters.tcp_denied,
				  counters.udp_open, counters.bytes_forwarded };
	daemon_link.handlers->measured();
	scoped(buffer) values = { 0 }, fields = { 0 };
	FOREACH(counter, each)
		buffer_add_uint(&values, 8, *counter);
	field_put(&fields, GF_VALUE, buffer_bytes(&values));
	daemon_send(GATEWAY_COUNTERS, &fields);
}

static void take_configuration(struct bytes fields)
{
	struct error err;
	if (daemon_link.handlers->configure(fields, &err) < 0) {
		fprintf(stderr, "airlock-gateway: %s\n", err.text);
		_exit(1); /* rather than go on under a policy that has been replaced */
	}
	daemon_link.is_configured = true;
	waitq_wake(&daemon_link.changed);
}

/* Begins with a message that has been read already. */
static void read_messages(struct stream *stream, struct field message)
{
	struct error err;
	do {
		if (message.number == GATEWAY_ANSWER)
			take_answer(message.value);
		else if (message.number == GATEWAY_MEASURE)
			send_counters();
		else if (message.number == GATEWAY_COMPARE)
			daemon_link.handlers->compare(message.value);
		else if (message.number == GATEWAY_CONFIGURE)
			take_configuration(message.value);
	} while (gateway_message_await(stream, GATEWAY_MESSAGE_MAX, &message, &err) == 0);
}

/* Fails the open questions. Queued reports stay for the next daemon. */
static void disconnect(void)
{
	owned(stream) stream = take(daemon_link.stream);
	buffer_clear(&daemon_link.out);
	daemon_link.handlers->disconnected();
	for (struct question *question = daemon_link.questions; question; question = question->next)
		waitq_wake(&question->waiting);
	stream_abort(stream);
	waitq_wake(&daemon_link.disconnected);
	waitq_wake(&daemon_link.changed);
	while (daemon_link.is_writing)
		waitq_wait(&daemon_link.changed, NEVER);
}

/* The next daemon's connection waits until all of the last one's messages have been read. */
static void serve_daemon(struct stream *stream, struct field first)
{
	HOLD_SEMAPHORE(&daemon_link.serving);
	daemon_link.stream = stream;
	waitq_wake(&daemon_link.changed);
	waitq_wake(&daemon_link.has_output);
	read_messages(stream, first);
	disconnect();
}

static void serve_connection(void *arg)
{
	owned(stream) stream = arg;
	struct field first;
	struct error err;
	if (gateway_message_await(stream, GATEWAY_MESSAGE_MAX, &first, &err) < 0)
		return;
	if (first.number != GATEWAY_DIALLED) {
		serve_daemon(take(stream), first);
		return;
	}
	struct question *question = take_answer(first.value);
	if (question)
		question->dialled = take(stream);
}

static void accept_forever(void *unused)
{
	while (watch_readable(daemon_link.listener, NEVER)) {
		int fd = accept4(watch_fd(daemon_link.listener), NULL, NULL, SOCK_CLOEXEC);
		struct error err;
		struct stream *stream = fd < 0 ? NULL : stream_new(fd, &err);
		if (stream && fiber_spawn(serve_connection, stream, &err) == 0)
			continue;
		stream_free(stream);
		fiber_sleep(ACCEPTED_AGAIN_AFTER);
	}
}

static void notice_long_absences(void *unused)
{
	for (;;) {
		await_connection(deadline_in(GATEWAY_UNCHECKED_MAX_MS));
		if (!daemon_link.stream)
			daemon_link.handlers->long_absent();
		await_connection(NEVER);
		while (daemon_link.stream)
			waitq_wait(&daemon_link.disconnected, NEVER);
	}
}

int daemon_link_start(int listener, const struct daemon_handlers *handlers, struct error *err)
{
	daemon_link.handlers = handlers;
	daemon_link.listener = watch_new(listener, err);
	if (!daemon_link.listener)
		return -1;
	if (fiber_spawn(accept_forever, NULL, err) < 0 || fiber_spawn(write_forever, NULL, err) < 0)
		return -1;
	if (fiber_spawn(notice_long_absences, NULL, err) < 0)
		return -1;
	while (!daemon_link.is_configured)
		waitq_wait(&daemon_link.changed, NEVER);
	return 0;
}
