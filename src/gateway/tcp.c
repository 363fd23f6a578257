/* The guest's connections: finds out what each one is, and hands it on. */
#include <netinet/in.h>

#include "base/fiber.h"
#include "gateway/daemon_link.h"
#include "gateway/dns.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "gateway/intercept.h"
#include "gateway/proxy.h"
#include "gateway/sniff.h"
#include "gateway/uplink.h"
#include "net/relay.h"

#define FLOWS_MAX 1024
#define FIRST_BYTES_TIMEOUT SECONDS(10)
#define SERVER_SPEAKS_FIRST_AFTER 100
#define NOT_HTTP_AFTER 500
#define BOTH_SILENT_TIMEOUT HOURS(1)
#define CALM_AFTER SECONDS(2)

static struct {
	struct watch *listener;
	struct waitq flow_ended;
} tcp;

static struct destination carried_as(const struct flow *flow, enum carriage carriage)
{
	struct destination to = flow->to;
	to.carriage = carriage;
	if (carriage == CARRY_RAW && !flow->is_intercepted)
		dns_bindings_fill_name(settings.policy, &to, now_ms());
	return to;
}

static bool may_carry(const struct flow *flow, enum carriage carriage)
{
	struct destination to = carried_as(flow, carriage);
	return policy_judge(settings.policy, &to, &(struct verdict){ 0 }, &(struct error){ 0 }) ==
	       0;
}

static void refuse(const struct flow *flow, const struct error *why)
{
	report_failure(&(struct report){ REPORT_TCP, &flow->to }, why);
}

static struct uplink *connect_out(const struct flow *flow, enum carriage carriage)
{
	struct destination to = carried_as(flow, carriage);
	struct verdict verdict;
	struct report report = { REPORT_TCP, &to, .verdict = &verdict };
	struct error err;
	owned(uplink) uplink = uplink_open_tcp(&to, &verdict, &err);
	if (!uplink || (flow->is_intercepted && uplink_secure(uplink, false, &err) < 0)) {
		report_failure(&report, &err);
		return NULL;
	}
	report_allowed(&report);
	return take(uplink);
}

static void carry_unread(const struct flow *flow, enum carriage carriage, struct uplink *early)
{
	owned(uplink) fresh = early ? NULL : connect_out(flow, carriage);
	if (early || fresh)
		relay(flow->guest, (early ? early : fresh)->stream,
		      (struct relay_options){ .bytes_passed = &counters.bytes_forwarded });
}

static bool has_spoken(struct stream *stream)
{
	struct error err;
	return stream_peek(stream).len || stream_fill(stream, deadline_in(2), &err) >= 0 ||
	       err.kind != ERR_TIMEOUT;
}

/* A guest that has waited must not get a raw relay for that alone: if it still speaks first, what
 * it says is looked at like anything else. */
static bool origin_speaks_first(struct stream *guest, struct stream *origin)
{
	int64_t deadline = deadline_in(BOTH_SILENT_TIMEOUT);
	while (!has_spoken(guest)) {
		if (has_spoken(origin))
			return true;
		if (!watch_either_readable(stream_watch(guest), stream_watch(origin), deadline))
			break;
	}
	return false;
}

static enum protocol await_protocol(const struct flow *flow, bool *timed_out)
{
	int64_t deadline = deadline_in(FIRST_BYTES_TIMEOUT);
	enum protocol protocol;
	while ((protocol = sniff_protocol(stream_peek(flow->guest))) == PROTOCOL_UNDECIDED) {
		bool started = stream_peek(flow->guest).len;
		bool may_be_other =
			started && !port_is_web(flow->to.port) && may_carry(flow, CARRY_RAW);
		struct error err;
		int64_t until =
			may_be_other ? lesser(deadline, deadline_in(NOT_HTTP_AFTER)) : deadline;
		int got = stream_fill(flow->guest, until, &err);
		*timed_out = got < 0 && err.kind == ERR_TIMEOUT;
		if (got <= 0)
			return may_be_other ? PROTOCOL_OTHER : PROTOCOL_UNDECIDED;
	}
	return protocol;
}

static int await_server_name(struct flow *flow, struct error *err)
{
	int64_t deadline = deadline_in(FIRST_BYTES_TIMEOUT);
	int found;
	while ((found = sniff_server_name(stream_peek(flow->guest), flow->to.name, err)) == 0)
		if (stream_require(flow->guest, deadline, err) < 0)
			return error_set(err, ERR_INVALID,
					 "the TLS ClientHello did not come whole and in time");
	return lesser(found, 0);
}

/* The guest has not said what it wants. The policy is to blame only if it would have refused a
 * request for the name that the guest looked up, too. */
static void give_up(const struct flow *flow, bool timed_out)
{
	struct flow named = { flow->guest, carried_as(flow, CARRY_RAW) };
	bool could_pass = may_carry(&named, CARRY_HTTP) || may_carry(flow, CARRY_HTTP) ||
			  may_carry(flow, CARRY_RAW);
	/* On another port its client may be waiting for a greeting that the policy keeps from it.
	 */
	if (timed_out && (could_pass || port_is_web(flow->to.port))) {
		struct error why;
		error_set(
			&why, ERR_STALLED,
			"timed out: the client sent no request or TLS handshake in its first %d s",
			(int)(FIRST_BYTES_TIMEOUT / 1000));
		refuse(&named, &why);
	} else if (!could_pass) {
		carry_unread(flow, CARRY_RAW, NULL); /* which records the refusal */
	}
}

static void carry(struct flow *flow);

/* A name that is not allowed is intercepted too, because only then can the guest be told why. */
static void carry_tls(struct flow *flow)
{
	struct error err;
	if (await_server_name(flow, &err) < 0) {
		refuse(flow, &err);
		return;
	}
	if (!settings.policy->intercepts || may_carry(flow, CARRY_UNOPENED_TLS) ||
	    (!flow->to.name[0] && !may_carry(flow, CARRY_HTTP))) {
		carry_unread(flow, CARRY_UNOPENED_TLS, NULL);
	} else if (intercept_tls(flow->guest, destination_host(&flow->to).text, &err) < 0) {
		refuse(flow, &err);
	} else {
		flow->is_intercepted = true;
		carry(flow);
	}
}

static void carry(struct flow *flow)
{
	struct error err;
	owned(uplink) early = NULL;
	bool is_web = port_is_web(flow->to.port);
	int got =
		is_web ? 1 : stream_fill(flow->guest, deadline_in(SERVER_SPEAKS_FIRST_AFTER), &err);
	if ((got == 0 || (got < 0 && err.kind == ERR_TIMEOUT)) && may_carry(flow, CARRY_RAW)) {
		early = connect_out(flow, CARRY_RAW);
		if (!early)
			return;
		if (got == 0 || origin_speaks_first(flow->guest, early->stream)) {
			carry_unread(flow, CARRY_RAW, early);
			return;
		}
	}

	bool timed_out = false;
	enum protocol protocol = await_protocol(flow, &timed_out);
	if (protocol == PROTOCOL_OTHER) {
		carry_unread(flow, CARRY_RAW, early);
		return;
	}
	uplink_close(take(early));
	if (protocol == PROTOCOL_HTTP1)
		proxy_http1(flow);
	else if (protocol == PROTOCOL_HTTP2)
		proxy_http2(flow);
	else if (protocol == PROTOCOL_TLS && !flow->is_intercepted)
		carry_tls(flow);
	else
		give_up(flow, timed_out);
}

static void serve_flow(void *guest)
{
	struct sockaddr_in wanted = { 0 };
	getsockname(watch_fd(stream_watch(guest)), (struct sockaddr *)&wanted,
		    &(socklen_t){ sizeof(wanted) });
	struct flow flow = {
		guest, { .address = ntohl(wanted.sin_addr.s_addr), .port = ntohs(wanted.sin_port) }
	};
	reports_await_room();
	if (dns_is_ours(&flow.to))
		dns_serve_stream(guest);
	else if (flow.to.port)
		carry(&flow);
	stream_linger(guest);
	stream_free(guest);
	counters.tcp_open--;
	waitq_wake(&tcp.flow_ended);
}

static void accept_forever(void *unused)
{
	while (watch_readable(tcp.listener, NEVER)) {
		struct error err = { 0 };
		struct stream *guest = counters.tcp_open < FLOWS_MAX
					       ? tcp_accept(watch_fd(tcp.listener), &err)
					       : NULL;
		if (guest && fiber_spawn(serve_flow, guest, &err) == 0) {
			counters.tcp_open++;
			counters.tcp_total++;
			continue;
		}
		stream_free(guest);
		if (counters.tcp_open == FLOWS_MAX || err.kind == ERR_CAPACITY)
			waitq_wait(&tcp.flow_ended, deadline_in(SECONDS(1)));
	}
}

int tcp_start(int listener, struct error *err)
{
	tcp.listener = watch_new(listener, err);
	if (!tcp.listener)
		return -1;
	return fiber_spawn(accept_forever, NULL, err);
}

void tcp_await_calm(void)
{
	waitq_wait(&tcp.flow_ended, NEVER);
	while (waitq_wait(&tcp.flow_ended, deadline_in(CALM_AFTER)))
		continue;
}
