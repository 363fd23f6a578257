#include "gateway/uplink.h"

#include <sys/socket.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/daemon_link.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "gateway/recording/player.h"
#include "gateway/recording/recorder.h"
#include "gateway/report.h"
#include "http/message.h"
#include "http/tls.h"
#include "net/own_address.h"
#include "net/resolver.h"

#define UPLINKS_MAX 2048
#define CONNECT_TIMEOUT SECONDS(10)
#define ADDRESSES_TRIED 3
#define HANDSHAKE_TIMEOUT SECONDS(15)

static struct uplink *uplinks;
static size_t uplink_count;

void uplink_close(struct uplink *uplink)
{
	if (!uplink)
		return;
	DL_DELETE(uplinks, uplink);
	uplink_count--;
	stream_free(uplink->stream);
	free(uplink);
}

static int judge_neighbour(struct uplink *uplink, struct error *err)
{
	const struct selector *rule =
		policy_judge_neighbour(settings.policy, &uplink->to, &uplink->verdict, err);
	if (!rule)
		return -1;
	if (!text_equal(rule->sandbox, uplink->neighbour_id))
		return error_set(err, ERR_FORBIDDEN, "%s is another sandbox now", uplink->to.name);
	return 0;
}

static int judge(struct uplink *uplink, struct error *err)
{
	if (uplink->neighbour_id[0])
		return judge_neighbour(uplink, err);
	return policy_judge_address(settings.policy, &uplink->to, uplink->address,
				    uplink->address_is_own, &uplink->verdict, err);
}

static void cut(struct uplink *uplink, struct error *why)
{
	uplink->cut = true;
	stream_reset(uplink->stream);
	error_wrap(why, "cut by a change of policy");
	struct report report = {
		.kind = uplink->is_udp ? REPORT_UDP : REPORT_TCP,
		.to = &uplink->to,
		.verdict = &uplink->verdict,
	};
	report_failure(&report, why);
}

void uplinks_recheck(void)
{
	for (struct uplink *uplink = uplinks; uplink; uplink = uplink->next) {
		/* An uplink that was allowed by address may go on under a rule for its name. */
		if (uplink->address_is_bound)
			uplink->verdict.by_name = true;
		struct error why;
		if (!uplink->cut && judge(uplink, &why) < 0)
			cut(uplink, &why);
	}
}

static bool has_proxy(void)
{
	return settings.proxy.host[0];
}

static struct stream *begin_connecting(const struct endpoint *origin, bool is_udp,
				       struct error *err)
{
	if (has_proxy() && is_udp) {
		error_set(err, ERR_FORBIDDEN, "UDP cannot pass this server's upstream proxy");
		return NULL;
	}
	if (uplink_count == UPLINKS_MAX) {
		error_set(err, ERR_CAPACITY, "the sandbox has %d connections open", UPLINKS_MAX);
		return NULL;
	}
	const struct endpoint *first_hop = has_proxy() ? &settings.proxy : origin;
	return dial_begin(first_hop, is_udp ? SOCK_DGRAM : SOCK_STREAM, err);
}

static int finish_connecting(struct stream *stream, const struct endpoint *origin,
			     struct error *err)
{
	int64_t deadline = deadline_in(CONNECT_TIMEOUT);
	if (dial_finish(stream, deadline, err) < 0)
		return -1;
	if (!has_proxy())
		return 0;
	return http_open_tunnel(stream, origin, settings.proxy_login, deadline, err);
}

static struct uplink *enlist(const struct uplink *plan)
{
	struct uplink *uplink = xzalloc(sizeof(*uplink));
	*uplink = *plan;
	DL_APPEND(uplinks, uplink);
	uplink_count++;
	return uplink;
}

/* Nothing waits between the verdict and joining `uplinks`, so no new policy can slip in. */
static struct uplink *dial(struct uplink plan, struct verdict *verdict, struct error *err)
{
	plan.address_is_own = address_is_own(plan.address);
	plan.address_is_bound = dns_bindings_contain(plan.to.name, plan.address, now_ms());
	int judged = judge(&plan, err);
	*verdict = plan.verdict;
	if (judged < 0)
		return NULL;

	struct endpoint origin;
	text_copy(origin.host, address_text(plan.address).text);
	text_print(origin.port, "%u", plan.to.port);
	plan.stream = begin_connecting(&origin, plan.is_udp, err);
	if (!plan.stream)
		return NULL;
	owned(uplink) uplink = enlist(&plan);
	if (!plan.is_udp && finish_connecting(uplink->stream, &origin, err) < 0)
		return NULL;
	return take(uplink);
}

/* Of a name's addresses the guest may pick one, as the clients of clusters do. */
static void move_to_front(struct addresses *addresses, uint32_t preferred)
{
	for (size_t i = 1; i < addresses->count; i++) {
		if (addresses->items[i] == preferred) {
			addresses->items[i] = addresses->items[0];
			addresses->items[0] = preferred;
		}
	}
}

static struct uplink *open_uplink(struct uplink plan, struct verdict *verdict, struct error *err)
{
	if (policy_judge(settings.policy, &plan.to, verdict, err) < 0)
		return NULL;
	if (player_let_out(plan.is_udp ? "UDP" : "a connection", &plan.to, err) < 0)
		return NULL;
	struct addresses choice = { .items = { plan.to.address }, .count = 1 };
	if (verdict->by_name && resolver_addresses(plan.to.name, &choice, err) < 0)
		return NULL;
	move_to_front(&choice, plan.to.address);

	plan.verdict = *verdict;
	error_set(err, ERR_NOT_FOUND, "it has no IPv4 address"); /* if there is none to try */
	size_t failures = 0;
	for (size_t i = 0; i < choice.count && failures < ADDRESSES_TRIED; i++) {
		plan.address = choice.items[i];
		struct uplink *uplink = dial(plan, verdict, err);
		if (uplink)
			return uplink;
		if (err->kind != ERR_FORBIDDEN)
			failures++;
	}
	if (err->kind != ERR_FORBIDDEN)
		error_wrap(err, "connect to %s:%u", destination_host(&plan.to).text, plan.to.port);
	return NULL;
}

struct uplink *uplink_open_tcp(const struct destination *to, struct verdict *verdict,
			       struct error *err)
{
	return open_uplink((struct uplink){ .to = *to }, verdict, err);
}

struct uplink *uplink_open_udp(const struct destination *to, struct verdict *verdict,
			       struct error *err)
{
	struct uplink *uplink =
		open_uplink((struct uplink){ .to = *to, .is_udp = true }, verdict, err);
	if (uplink)
		recorder_note_unrecorded("UDP", to);
	return uplink;
}

/* The daemon makes the connection, and the policy may change meanwhile. */
struct uplink *uplink_open_neighbour(const struct destination *to, struct verdict *verdict,
				     struct error *err)
{
	const struct selector *rule = policy_judge_neighbour(settings.policy, to, verdict, err);
	if (!rule || player_let_out("a connection", to, err) < 0)
		return NULL;
	struct uplink plan = { .to = *to };
	text_copy(plan.neighbour_id, rule->sandbox);

	scoped(buffer) request = { 0 };
	field_put_text(&request, GF_HOST, to->name);
	field_put_u64(&request, GF_PORT, to->port);
	plan.stream = daemon_dial(&request, err);
	if (!plan.stream) {
		error_wrap(err, "connect to %s:%u", to->name, to->port);
		return NULL;
	}
	owned(uplink) uplink = enlist(&plan);
	if (judge_neighbour(uplink, err) < 0)
		return NULL;
	return take(uplink);
}

int uplink_secure(struct uplink *uplink, bool offer_http2, struct error *err)
{
	static SSL_CTX *context; /* an idle gateway does not pay for OpenSSL */
	if (!context)
		context = tls_client_context_from_folder("/" GATEWAY_ROOTS);

	struct host_text host = destination_host(&uplink->to);
	if (tls_connect(uplink->stream, context, host.text, err) < 0)
		return -1;
	if (uplink->to.carriage == CARRY_HTTP)
		tls_offer_http(uplink->stream, offer_http2);
	if (tls_handshake(uplink->stream, deadline_in(HANDSHAKE_TIMEOUT), err) == 0)
		return 0;
	error_wrap(err, "%s", host.text);
	if (err->kind == ERR_FORBIDDEN)
		return error_as(err, ERR_PRECONDITION);
	return -1;
}
