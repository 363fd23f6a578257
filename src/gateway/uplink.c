#include "gateway/uplink.h"

#include <sys/socket.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/daemon_link.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "http/message.h"
#include "http/tls.h"
#include "net/resolver.h"
#include "net/route.h"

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

static int judge(struct uplink *uplink, struct error *err)
{
	return policy_judge_address(settings.policy, &uplink->to, uplink->address,
				    uplink->address_is_own, &uplink->verdict, err);
}

void uplinks_judge_again(void)
{
	for (struct uplink *uplink = uplinks; uplink; uplink = uplink->next) {
		struct error why;
		/* One that was admitted by address may go on under a rule for its name. */
		uplink->verdict.by_name = uplink->verdict.by_name || uplink->address_is_names;
		if (uplink->cut || judge(uplink, &why) == 0)
			continue;
		uplink->cut = true;
		stream_reset(uplink->stream);
		error_wrap(&why, "cut by a change of policy");
		report_failure(&(struct report){ uplink->is_udp ? REPORT_UDP : REPORT_TCP,
						 &uplink->to, .verdict = &uplink->verdict },
			       &why);
	}
}

/* Nothing waits between the verdict and the listing, so no change of policy can slip in. */
static struct uplink *dial(struct uplink plan, struct verdict *verdict, struct error *err)
{
	plan.address_is_own = address_is_own(plan.address);
	plan.address_is_names = dns_bindings_contain(plan.to.name, plan.address, now_ms());
	int judged = judge(&plan, err);
	*verdict = plan.verdict;
	if (judged < 0)
		return NULL;

	struct endpoint origin;
	text_copy(origin.host, address_text(plan.address).text);
	text_print(origin.port, "%u", plan.to.port);
	bool by_proxy = settings.proxy.host[0];
	if (by_proxy && plan.is_udp)
		error_set(err, ERR_FORBIDDEN, "UDP cannot pass this server's upstream proxy");
	else if (uplink_count == UPLINKS_MAX)
		error_set(err, ERR_CAPACITY, "the sandbox has %d connections open", UPLINKS_MAX);
	else
		plan.stream = dial_begin(by_proxy ? &settings.proxy : &origin,
					 plan.is_udp ? SOCK_DGRAM : SOCK_STREAM, err);
	if (!plan.stream)
		return NULL;
	owned(uplink) uplink = xzalloc(sizeof(*uplink));
	*uplink = plan;
	DL_APPEND(uplinks, uplink);
	uplink_count++;

	int64_t deadline = deadline_in(CONNECT_TIMEOUT);
	if (!plan.is_udp &&
	    (dial_finish(uplink->stream, deadline, err) < 0 ||
	     (by_proxy &&
	      http_open_tunnel(uplink->stream, &origin, settings.proxy_login, deadline, err) < 0)))
		return NULL;
	return take(uplink);
}

static struct uplink *open_uplink(struct uplink plan, struct verdict *verdict, struct error *err)
{
	struct addresses choice = { { plan.to.address }, 1 };
	if (policy_judge(settings.policy, &plan.to, verdict, err) < 0 ||
	    (verdict->by_name && resolver_addresses(plan.to.name, &choice, err) < 0))
		return NULL;
	/* Of a name's addresses the guest may pick one, as the clients of clusters do. */
	for (size_t i = 1; i < choice.count; i++) {
		if (choice.items[i] == plan.to.address) {
			choice.items[i] = choice.items[0];
			choice.items[0] = plan.to.address;
		}
	}

	plan.verdict = *verdict;
	error_set(err, ERR_NOT_FOUND, "it has no IPv4 address");
	for (size_t i = 0, failures = 0; i < choice.count && failures < ADDRESSES_TRIED; i++) {
		plan.address = choice.items[i];
		struct uplink *uplink = dial(plan, verdict, err);
		if (uplink)
			return uplink;
		failures += err->kind != ERR_FORBIDDEN;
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
	return open_uplink((struct uplink){ .to = *to, .is_udp = true }, verdict, err);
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
