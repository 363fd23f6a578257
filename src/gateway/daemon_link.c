#include "gateway/daemon_link.h"

#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/text.h"
#include "gateway/credential_watch.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "gateway/secret_cache.h"
#include "gateway/uplink.h"
#include "net/resolver.h"

#define DAEMON_AWAITED SECONDS(30)
#define IDLENESS_CHECKED_EVERY 200
#define ANSWER_TIMEOUT SECONDS(30)
#define REPORTED_PATH_MAX 200
/* Without a daemon, a flood of denials must not crowd out the record of what was allowed. */
#define QUEUE_FOR_DENIALS KIB(128)
#define QUEUE_FOR_ALL MIB(1)
/* With one, the guest is slowed down instead, and there is room for all that is under way. */
#define QUEUE_SLOWS_GUEST KIB(64)
#define QUEUE_WHILE_LINKED MIB(4)
#define STALLED_AFTER SECONDS(5)

struct question {
	uint64_t tag;
	struct buffer *answer;
	bool settled;
	struct waitq waiting;
	struct question *prev, *next;
};

static struct {
	struct watch *listener;
	struct stream *stream;
	char *fingerprint, *release;
	bool outdated;
	struct buffer out, reports;
	uint64_t last_tag, reports_lost, policy_tag;
	struct question *questions;
	bool writing, gathering, confirming, is_stalled;
	struct waitq has_output, changed;
} daemon_link;

static void queue(enum gateway_message type, const struct buffer *fields)
{
	field_put(type == GATEWAY_REPORT ? &daemon_link.reports : &daemon_link.out, type,
		  buffer_bytes(fields));
	if (type != GATEWAY_REPORT || !daemon_link.gathering)
		waitq_wake(&daemon_link.has_output);
}

static void queue_report(const struct report *report, bool allowed, const char *rule,
			 const char *reason)
{
	size_t room = allowed ? QUEUE_FOR_ALL : QUEUE_FOR_DENIALS;
	if (daemon_link.reports.len > (daemon_link.stream ? QUEUE_WHILE_LINKED : room)) {
		daemon_link.reports_lost++;
		return;
	}
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, GF_KIND, report->kind);
	field_put_u64(&fields, GF_ALLOWED, allowed);
	field_put_text(&fields, GF_HOST, destination_host(report->to).text);
	field_put_u64(&fields, GF_PORT, report->to->port);
	field_put_text(&fields, GF_METHOD, report->method);
	field_put_text(&fields, GF_RULE, rule);
	field_put_text(&fields, GF_REASON, reason);
	field_put_text(&fields, GF_SECRET, report->secret_name);
	field_put_text(&fields, GF_SECRET_ID, report->secret_id);
	if (report->path) {
		char path[REPORTED_PATH_MAX + 1];
		*(char *)mempcpy(path, report->path,
				 lesser(strcspn(report->path, "?"), REPORTED_PATH_MAX)) = 0;
		field_put_text(&fields, GF_PATH, path);
	}
	queue(GATEWAY_REPORT, &fields);
}

bool reports_flow(void)
{
	return daemon_link.stream && daemon_link.reports.len < QUEUE_FOR_ALL / 2;
}

/* A daemon that takes nothing at all is as good as away, and traffic flows on without it. */
void reports_await_room(void)
{
	while (daemon_link.stream && !daemon_link.is_stalled &&
	       daemon_link.reports.len > QUEUE_SLOWS_GUEST && !fiber_interrupted())
		if (!waitq_wait(&daemon_link.changed, deadline_in(STALLED_AFTER)))
			daemon_link.is_stalled = !fiber_interrupted();
}

void report_allowed(const struct report *report)
{
	queue_report(report, true, report->verdict->rule, NULL);
}

void report_failure(const struct report *report, const struct error *why)
{
	bool out_of_reach = why->kind == ERR_UNAVAILABLE || why->kind == ERR_TIMEOUT ||
			    why->kind == ERR_NOT_FOUND;
	counters.tcp_denied +=
		!out_of_reach && (report->kind == REPORT_TCP || report->kind == REPORT_HTTP);
	queue_report(report, out_of_reach, report->verdict ? report->verdict->rule : NULL,
		     why->text);
}

/* Whatever the other fibers have queued in their turns goes out in one write. */
static void write_queued(void)
{
	if (daemon_link.reports_lost) {
		scoped(buffer) fields = { 0 };
		field_put_u64(&fields, GF_KIND, REPORT_LOST);
		field_put_u64(&fields, GF_COUNT, daemon_link.reports_lost);
		daemon_link.reports_lost = 0;
		queue(GATEWAY_REPORT, &fields);
	}
	scoped(buffer) batch = daemon_link.reports;
	daemon_link.reports = (struct buffer){ 0 };
	buffer_add(&batch, buffer_bytes(&daemon_link.out));
	buffer_clear(&daemon_link.out);

	struct error err;
	daemon_link.writing = true;
	struct stream *stream = daemon_link.stream; /* not freed while we write, but maybe taken */
	if (stream_write(stream, buffer_bytes(&batch), NEVER, &err) < 0)
		stream_abort(stream);
	daemon_link.writing = daemon_link.is_stalled = false;
	waitq_wake(&daemon_link.changed);
}

static void write_forever(void *unused)
{
	for (;;) {
		daemon_link.gathering =
			daemon_link.stream && (daemon_link.out.len || daemon_link.reports.len);
		if (daemon_link.gathering)
			write_queued();
		if (!daemon_link.stream || !daemon_link.out.len)
			waitq_wait(&daemon_link.has_output,
				   daemon_link.gathering ? deadline_in(GATEWAY_REPORT_DELAY_MS)
							 : NEVER);
	}
}

int daemon_ask(enum gateway_message type, struct buffer *request, struct buffer *answer,
	       struct error *err)
{
	int64_t deadline = deadline_in(DAEMON_AWAITED);
	while (!daemon_link.stream && waitq_wait(&daemon_link.changed, deadline))
		continue;

	struct question question = { .tag = ++daemon_link.last_tag, .answer = answer };
	if (daemon_link.stream) {
		field_put_u64(request, GF_TAG, question.tag);
		queue(type, request);
		DL_APPEND(daemon_link.questions, &question);
		waitq_wait(&question.waiting, deadline_in(ANSWER_TIMEOUT));
		DL_DELETE(daemon_link.questions, &question);
	}
	if (!question.settled)
		return error_set(err, ERR_CAPACITY, "the sandbox's server is away; try again");

	struct bytes fields = buffer_bytes(answer);
	const char *reason = field_get_text(fields, GF_REASON);
	if (!reason)
		return 0;
	error_set(err, (enum error_kind)field_get_u64(fields, GF_REFUSAL), "%s", reason);
	err->retry_after_s = (unsigned)field_get_u64(fields, GF_RETRY_AFTER);
	return -1;
}

static void take_answer(struct bytes fields)
{
	uint64_t tag = field_get_u64(fields, GF_TAG);
	struct question *question;
	DL_SEARCH_SCALAR(daemon_link.questions, question, tag, tag);
	if (!question)
		return;
	buffer_add(question->answer, fields);
	question->settled = true;
	waitq_wake(&question->waiting);
}

static int read_settings(struct bytes fields, struct error *err)
{
	scoped(strings) resolvers = { 0 };
	field_get_texts(fields, GF_RESOLVER, &resolvers);
	if (resolver_configure(&resolvers, err) < 0)
		return -1;
	const char *proxy = field_get_text(fields, GF_PROXY);
	settings.proxy_login = xstrdup(field_get_text(fields, GF_PROXY_LOGIN));
	daemon_link.fingerprint = xstrdup(field_get_text(fields, GF_FINGERPRINT));
	daemon_link.release = xstrdup(field_get_text(fields, GF_RELEASE));
	if (proxy)
		return endpoint_parse(proxy, NULL, &settings.proxy, err);
	return 0;
}

static _Noreturn void make_way(void)
{
	fputs("it makes way for one of another release, or with other settings", stderr);
	_exit(0);
}

static void retire_when_idle(void *unused)
{
	do
		fiber_sleep(IDLENESS_CHECKED_EVERY);
	while (counters.tcp_open || counters.udp_open || !daemon_link.stream ||
	       daemon_link.reports.len);
	make_way();
}

static void send_counters(void)
{
	const uint64_t each[] = { counters.tcp_open, counters.tcp_total, counters.tcp_denied,
				  counters.udp_open, counters.bytes_forwarded };
	scoped(buffer) values = { 0 }, fields = { 0 };
	FOREACH(counter, each)
		buffer_add_uint(&values, 8, *counter);
	field_put(&fields, GF_VALUE, buffer_bytes(&values));
	queue(GATEWAY_COUNTERS, &fields);
}

static void acknowledge_policy(void)
{
	scoped(buffer) done = { 0 };
	field_put_u64(&done, GF_TAG, daemon_link.policy_tag);
	queue(GATEWAY_ENFORCING, &done);
}

/* In a fiber of its own, because the daemon's answers have to be read meanwhile. */
static void confirm_and_acknowledge(void *unused)
{
	uses_confirm();
	daemon_link.confirming = false;
	if (daemon_link.stream && daemon_link.policy_tag)
		acknowledge_policy();
}

static int configure(struct bytes fields, struct error *err)
{
	if (!daemon_link.fingerprint && read_settings(fields, err) < 0)
		return -1;
	if (!text_equal(daemon_link.fingerprint, field_get_text(fields, GF_FINGERPRINT))) {
		fiber_sleep(20); /* the last reports may get through */
		make_way();
	}
	if (!daemon_link.outdated &&
	    !text_equal(daemon_link.release, field_get_text(fields, GF_RELEASE)))
		daemon_link.outdated = fiber_spawn(retire_when_idle, NULL, err) == 0;
	json_auto_t *source = json_parse(field_get(fields, GF_POLICY), err);
	struct policy *policy = source ? policy_parse(source, err) : NULL;
	if (!policy)
		return -1;
	policy_release(settings.policy);
	settings.policy = policy;
	dns_bindings_freeze(field_get_u64(fields, GF_SPARE), now_ms());
	uplinks_judge_again();
	secret_cache_invalidate();
	waitq_wake(&daemon_link.changed);

	daemon_link.policy_tag = field_get_u64(fields, GF_TAG);
	if (!uses_judge_again()) {
		acknowledge_policy();
		return 0;
	}
	if (daemon_link.confirming)
		return 0;
	daemon_link.confirming = true;
	return fiber_spawn(confirm_and_acknowledge, NULL, err);
}

static void serve_daemon(void)
{
	struct error err;
	for (struct field message;
	     gateway_message_await(daemon_link.stream, GATEWAY_MESSAGE_MAX, &message, &err) == 0;) {
		if (message.number == GATEWAY_ANSWER)
			take_answer(message.value);
		if (message.number == GATEWAY_MEASURE)
			send_counters();
		if (message.number == GATEWAY_CONFIGURE && configure(message.value, &err) < 0) {
			fprintf(stderr, "airlock-gateway: %s\n", err.text);
			_exit(1); /* rather than go on under a policy that has been replaced */
		}
	}
}

static bool await_daemon(void)
{
	bool in_cluster =
		settings.policy && json_get_bool(settings.policy->source, GATEWAY_IN_CLUSTER);
	if (!in_cluster)
		return watch_readable(daemon_link.listener, NEVER);
	if (watch_readable(daemon_link.listener, deadline_in(GATEWAY_UNCHECKED_MAX_MS)))
		return true;
	struct error why;
	error_set(&why, ERR_FORBIDDEN,
		  "cut: the node's server is away, and the secret may have been revoked");
	uses_cut_secrets(&why);
	return watch_readable(daemon_link.listener, NEVER);
}

static void accept_forever(void *unused)
{
	while (await_daemon()) {
		struct error err;
		int fd = accept4(watch_fd(daemon_link.listener), NULL, NULL, SOCK_CLOEXEC);
		daemon_link.stream = fd < 0 ? NULL : stream_new(fd, &err);
		if (!daemon_link.stream)
			continue;
		waitq_wake(&daemon_link.changed);
		waitq_wake(&daemon_link.has_output);
		serve_daemon();

		owned(stream) lost = take(daemon_link.stream);
		buffer_clear(&daemon_link.out);
		daemon_link.policy_tag = 0; /* the next daemon counts anew */
		for (struct question *question = daemon_link.questions; question;
		     question = question->next)
			waitq_wake(&question->waiting);
		stream_abort(lost);
		waitq_wake(&daemon_link.changed);
		while (daemon_link.writing)
			waitq_wait(&daemon_link.changed, NEVER);
	}
}

int daemon_start(int listener, struct error *err)
{
	daemon_link.listener = watch_new(listener, err);
	if (!daemon_link.listener || fiber_spawn(accept_forever, NULL, err) < 0 ||
	    fiber_spawn(write_forever, NULL, err) < 0)
		return -1;
	while (!settings.policy)
		waitq_wait(&daemon_link.changed, NEVER);
	return 0;
}
