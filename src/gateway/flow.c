#include "gateway/flow.h"

#include "base/fiber.h"
#include "gateway/approvals.h"
#include "gateway/client_hello.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "gateway/intercept.h"
#include "gateway/recording/player.h"
#include "gateway/recording/recorder.h"
#include "gateway/report.h"
#include "gateway/requests/proxy.h"
#include "gateway/sniff.h"
#include "gateway/uplink.h"
#include "net/relay.h"
#include "policy/neighbours.h"

/* A JVM connects before it loads its code for TLS, which takes long in an emulated guest. */
#define FIRST_BYTES_TIMEOUT SECONDS(30)
#define BOTH_SILENT_TIMEOUT HOURS(1)
#define SERVER_SPEAKS_FIRST_AFTER_MS 100
/* A client that is only slow must not raise a question about a connection and then another about
 * its request. */
#define ASKED_ABOUT_SILENCE_AFTER SECONDS(2)
#define NOT_HTTP_AFTER_MS 500
#define GLANCE_MS 2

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
	struct verdict verdict;
	struct error err;
	return policy_judge(settings.policy, &to, &verdict, &err) == 0;
}

static bool would_ask(const struct flow *flow, enum carriage carriage)
{
	struct destination to = carried_as(flow, carriage);
	return policy_would_ask(settings.policy, &to, NULL);
}

static bool might_carry(const struct flow *flow, enum carriage carriage)
{
	return may_carry(flow, carriage) || would_ask(flow, carriage);
}

static bool has_left(void *guest)
{
	return stream_peer_closed(guest);
}

static void report_refusal(const struct flow *flow, const struct error *why)
{
	report_failure(&(struct report){ REPORT_TCP, &flow->to }, why);
}

/* Reports the outcome, whichever it is. */
static struct uplink *connect_out(const struct flow *flow, enum carriage carriage)
{
	struct destination to = carried_as(flow, carriage);
	struct verdict verdict = { .rule = "approval" };
	struct report report = { REPORT_TCP, &to, .verdict = &verdict };
	struct error err;
	if (approval_seek(&(struct applicant){ &to, NULL, has_left, flow->guest }, &err) < 0) {
		report_failure(&report, &err);
		return NULL;
	}
	owned(uplink) uplink = uplink_open_tcp(&to, &verdict, &err);
	if (!uplink || (flow->is_intercepted && uplink_secure(uplink, false, &err) < 0)) {
		report_failure(&report, &err);
		return NULL;
	}
	report_allowed(&report);
	return take(uplink);
}

static void relay_to(const struct flow *flow, struct uplink *uplink)
{
	bool is_tls = uplink->to.carriage == CARRY_UNOPENED_TLS;
	recorder_note_unrecorded(is_tls ? "unopened TLS" : "a connection", &uplink->to);
	struct relay_options options = { .bytes_passed = &counters.bytes_forwarded };
	relay(flow->guest, uplink->stream, options);
}

static void connect_and_relay(const struct flow *flow, enum carriage carriage)
{
	owned(uplink) uplink = connect_out(flow, carriage);
	if (uplink)
		relay_to(flow, uplink);
}

enum guest_opening { GUEST_SPEAKS, GUEST_WAITS, GUEST_HAS_ENDED };

/* In protocols such as SMTP, but never on the web, the client waits for a greeting. A replay has
 * none to give, and must not take a slow HTTP client for such a one. */
static enum guest_opening await_opening(const struct flow *flow)
{
	if (port_is_web(flow->to.port) || player_is_on())
		return GUEST_SPEAKS;
	int64_t patience = would_ask(flow, CARRY_RAW) ? ASKED_ABOUT_SILENCE_AFTER
						      : SERVER_SPEAKS_FIRST_AFTER_MS;
	struct error err;
	enum fill_result result = stream_fill(flow->guest, deadline_in(patience), &err);
	if (result == FILL_ENDED)
		return GUEST_HAS_ENDED;
	if (result == FILL_FAILED && err.kind == ERR_TIMEOUT)
		return GUEST_WAITS;
	return GUEST_SPEAKS;
}

static bool is_silent(struct stream *stream)
{
	if (stream_peek(stream).len)
		return false;
	struct error err;
	enum fill_result result = stream_fill(stream, deadline_in(GLANCE_MS), &err);
	return result == FILL_FAILED && err.kind == ERR_TIMEOUT;
}

/* A guest must not get a raw relay just by waiting: if it then speaks first after all, its bytes
 * are inspected like any others. */
static bool origin_speaks_first(struct stream *guest, struct stream *origin)
{
	int64_t deadline = deadline_in(BOTH_SILENT_TIMEOUT);
	while (is_silent(guest)) {
		if (!is_silent(origin))
			return true;
		if (!watch_either_readable(stream_watch(guest), stream_watch(origin), deadline))
			break;
	}
	return false;
}

/* Whether the guest has sent something that may be relayed raw if it is not HTTP. */
static bool may_be_raw(const struct flow *flow)
{
	if (!stream_peek(flow->guest).len || port_is_web(flow->to.port))
		return false;
	return might_carry(flow, CARRY_RAW);
}

static enum protocol await_protocol(const struct flow *flow, bool *timed_out)
{
	int64_t deadline = deadline_in(FIRST_BYTES_TIMEOUT);
	*timed_out = false;
	for (;;) {
		enum protocol protocol = sniff_protocol(stream_peek(flow->guest));
		if (protocol != PROTOCOL_UNDECIDED)
			return protocol;

		bool is_raw_possible = may_be_raw(flow);
		int64_t until = deadline;
		if (is_raw_possible)
			until = lesser(deadline, deadline_in(NOT_HTTP_AFTER_MS));
		struct error err;
		enum fill_result result = stream_fill(flow->guest, until, &err);
		if (result == FILL_READ)
			continue;
		*timed_out = result == FILL_FAILED && err.kind == ERR_TIMEOUT;
		return is_raw_possible ? PROTOCOL_OTHER : PROTOCOL_UNDECIDED;
	}
}

static int await_server_name(struct flow *flow, struct error *err)
{
	int64_t deadline = deadline_in(FIRST_BYTES_TIMEOUT);
	for (;;) {
		enum hello_result result =
			client_hello_server_name(stream_peek(flow->guest), flow->to.name, err);
		if (result == HELLO_MALFORMED)
			return -1;
		if (result == HELLO_COMPLETE)
			return 0;
		if (stream_require(flow->guest, deadline, err) < 0)
			return error_set(err, ERR_INVALID,
					 "the TLS ClientHello did not come whole and in time");
	}
}

/* Reports a flow whose guest never said what it wants. The report blames the policy only if that
 * would also have refused a request for the name that the guest looked up. */
static void give_up(const struct flow *flow, bool timed_out)
{
	struct flow named = { flow->guest, carried_as(flow, CARRY_RAW) };
	bool could_pass = might_carry(&named, CARRY_HTTP) || might_carry(flow, CARRY_HTTP) ||
			  might_carry(flow, CARRY_RAW);
	/* Off the web's ports, the client may be waiting for a greeting that the policy blocks. */
	if (timed_out && (could_pass || port_is_web(flow->to.port))) {
		struct error why;
		error_set(
			&why, ERR_STALLED,
			"timed out: the client sent no request or TLS handshake in its first %d s",
			(int)(FIRST_BYTES_TIMEOUT / 1000));
		report_refusal(&named, &why);
	} else if (!could_pass) {
		connect_and_relay(flow, CARRY_RAW); /* which fails, and reports the denial */
	}
}

/* A name that is not allowed is intercepted too, because only then can the guest be told why. */
static bool should_intercept(const struct flow *flow)
{
	if (player_is_on() && !player_may_go_live())
		return true; /* the policy may have changed since the recording */
	if (!settings.policy->intercepts || might_carry(flow, CARRY_UNOPENED_TLS))
		return false;
	return flow->to.name[0] || might_carry(flow, CARRY_HTTP);
}

static void serve_tls(struct flow *flow)
{
	struct error err;
	if (await_server_name(flow, &err) < 0) {
		report_refusal(flow, &err);
		return;
	}
	if (!should_intercept(flow)) {
		connect_and_relay(flow, CARRY_UNOPENED_TLS);
		return;
	}
	if (intercept_tls(flow->guest, destination_host(&flow->to).text, &err) < 0) {
		report_refusal(flow, &err);
		return;
	}
	flow->is_intercepted = true;
	flow_serve(flow); /* again, for what is inside the TLS */
}

static void serve_neighbour(struct flow *flow, const char *name)
{
	text_copy(flow->to.name, name);
	struct verdict verdict = { 0 };
	struct report report = { REPORT_TCP, &flow->to, .verdict = &verdict };
	struct error err;
	owned(uplink) uplink = uplink_open_neighbour(&flow->to, &verdict, &err);
	if (!uplink) {
		report_failure(&report, &err);
		return;
	}
	report_allowed(&report);
	relay_to(flow, uplink);
}

void flow_serve(struct flow *flow)
{
	const char *neighbour = neighbour_at(&settings.policy->neighbours, flow->to.address);
	if (neighbour && !flow->is_intercepted) {
		serve_neighbour(flow, neighbour);
		return;
	}

	owned(uplink) early = NULL;
	enum guest_opening opening = await_opening(flow);
	bool is_to_ask = opening == GUEST_WAITS && would_ask(flow, CARRY_RAW);
	if (is_to_ask || (opening != GUEST_SPEAKS && may_carry(flow, CARRY_RAW))) {
		early = connect_out(flow, CARRY_RAW);
		if (!early)
			return;
		if (opening == GUEST_HAS_ENDED || origin_speaks_first(flow->guest, early->stream)) {
			relay_to(flow, early);
			return;
		}
	}

	bool timed_out;
	enum protocol protocol = await_protocol(flow, &timed_out);
	if (protocol == PROTOCOL_OTHER && early) {
		relay_to(flow, early);
		return;
	}
	uplink_close(take(early));
	if (protocol == PROTOCOL_OTHER)
		connect_and_relay(flow, CARRY_RAW);
	else if (protocol == PROTOCOL_HTTP1)
		proxy_http1(flow);
	else if (protocol == PROTOCOL_HTTP2)
		proxy_http2(flow);
	else if (protocol == PROTOCOL_TLS && !flow->is_intercepted)
		serve_tls(flow);
	else
		give_up(flow, timed_out);
}
