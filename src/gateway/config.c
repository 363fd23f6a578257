#include "gateway/config.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/text.h"
#include "gateway/credentials/credential_watch.h"
#include "gateway/credentials/secret_cache.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "gateway/recording/player.h"
#include "gateway/recording/recorder.h"
#include "gateway/requests/exchange.h"
#include "gateway/uplink.h"
#include "net/resolver.h"
#include "wire/launcher_protocol.h"

#define IDLE_CHECK_MS 200
#define LAST_REPORTS_MS 20

static struct {
	char *fingerprint, *release; /* from the first configuration */
	bool is_retiring;
	uint64_t policy_tag; /* to acknowledge; 0 once the daemon that sent it has gone */
	bool is_confirming;
} config;

static int start_traffic(struct bytes fields, struct error *err)
{
	struct traffic_terms terms = { TRAFFIC_PLAIN };
	field_get_struct(fields, GF_TRAFFIC, &terms);
	if (terms.mode == TRAFFIC_PLAIN)
		return 0;
	if (terms.mode == TRAFFIC_RECORDED)
		return recorder_start(GATEWAY_TRAFFIC_FD, terms.limit, err);
	return player_start(GATEWAY_TRAFFIC_FD, &terms, err);
}

static int read_settings(struct bytes fields, struct error *err)
{
	if (start_traffic(fields, err) < 0)
		return -1;
	scoped(strings) resolvers = { 0 };
	field_get_texts(fields, GF_RESOLVER, &resolvers);
	if (resolver_configure(&resolvers, err) < 0)
		return -1;
	config.fingerprint = xstrdup(field_get_text(fields, GF_FINGERPRINT));
	config.release = xstrdup(field_get_text(fields, GF_RELEASE));
	settings.proxy_login = xstrdup(field_get_text(fields, GF_PROXY_LOGIN));
	const char *proxy = field_get_text(fields, GF_PROXY);
	if (!proxy)
		return 0;
	return endpoint_parse(proxy, NULL, &settings.proxy, err);
}

/* The daemon starts a new gateway in this one's place. */
static _Noreturn void retire(void)
{
	recorder_flush();
	fputs("it makes way for one of another release, or with other settings", stderr);
	_exit(0);
}

static void retire_when_idle(void *unused)
{
	do
		fiber_sleep(IDLE_CHECK_MS);
	while (counters.tcp_open || counters.udp_open || !daemon_has_all_reports());
	retire();
}

static void retire_if_outdated(struct bytes fields)
{
	if (!text_equal(config.fingerprint, field_get_text(fields, GF_FINGERPRINT))) {
		fiber_sleep(LAST_REPORTS_MS);
		retire();
	}
	if (config.is_retiring || text_equal(config.release, field_get_text(fields, GF_RELEASE)))
		return;
	struct error ignored; /* the next configuration tries again */
	config.is_retiring = fiber_spawn(retire_when_idle, NULL, &ignored) == 0;
}

static int replace_policy(struct bytes text, struct error *err)
{
	json_auto_t *source = json_parse(text, err);
	if (!source)
		return -1;
	struct policy *policy = policy_parse(source, err);
	if (!policy)
		return -1;
	policy_release(settings.policy);
	settings.policy = policy;
	return 0;
}

static void acknowledge_policy(void)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, GF_TAG, config.policy_tag);
	daemon_send(GATEWAY_ENFORCING, &fields);
}

/* Runs in a fiber of its own, because the daemon's answers have to be read meanwhile. */
static void confirm_and_acknowledge(void *unused)
{
	credential_watches_confirm();
	config.is_confirming = false;
	if (config.policy_tag)
		acknowledge_policy();
}

static int configure(struct bytes fields, struct error *err)
{
	if (!config.fingerprint && read_settings(fields, err) < 0)
		return -1;
	retire_if_outdated(fields);
	if (replace_policy(field_get(fields, GF_POLICY), err) < 0)
		return -1;
	dns_bindings_freeze(field_get_u64(fields, GF_SPARE), now_ms());
	uplinks_recheck();
	exchanges_recheck();
	secret_cache_invalidate();

	config.policy_tag = field_get_u64(fields, GF_TAG);
	bool needs_confirming = credential_watches_recheck();
	if (!needs_confirming) {
		acknowledge_policy();
		return 0;
	}
	if (config.is_confirming) /* that fiber will acknowledge the newest tag */
		return 0;
	config.is_confirming = true;
	return fiber_spawn(confirm_and_acknowledge, NULL, err);
}

/* The next daemon numbers its policies anew. */
static void forget_policy_tag(void)
{
	config.policy_tag = 0;
}

/* In a cluster, a secret can be revoked through another server while this node's is away. */
static void cut_unchecked_secrets(void)
{
	if (!settings.policy || !json_get_bool(settings.policy->source, GATEWAY_IN_CLUSTER))
		return;
	struct error why;
	error_set(&why, ERR_FORBIDDEN,
		  "cut: the node's server is away, and the secret may have been revoked");
	credential_watches_cut_secrets(&why);
}

static void send_findings(void *until)
{
	auto_free uint64_t *offset = until;
	scoped(buffer) fields = { 0 };
	player_report(*offset, &fields);
	daemon_send(GATEWAY_COMPARED, &fields);
}

/* The recording may still be loading, and the daemon's other messages have to be read meanwhile. */
static void compare(struct bytes fields)
{
	uint64_t *until = xzalloc(sizeof(*until));
	*until = field_get_u64(fields, GF_OFFSET);
	if (fiber_spawn(send_findings, until, &(struct error){ 0 }) < 0)
		free(until);
}

const struct daemon_handlers config_handlers = {
	.configure = configure,
	.measured = recorder_flush,
	.compare = compare,
	.disconnected = forget_policy_tag,
	.long_absent = cut_unchecked_secrets,
};
