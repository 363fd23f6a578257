/* A policy, and then a host, an address and a path to judge by it. */
#include "base/alloc.h"
#include "fuzz.h"
#include "policy/exclusive.h"
#include "policy/verdict.h"

static void judge(const struct policy *policy, const struct destination *to, uint32_t resolved)
{
	struct error err;
	struct verdict verdict = { 0 };
	if (policy_judge(policy, to, &verdict, &err) < 0 ||
	    (verdict.by_name &&
	     policy_judge_address(policy, to, resolved, false, &verdict, &err) < 0)) {
		ENSURE(err.kind == ERR_FORBIDDEN);
		return;
	}
	uint32_t dialled = verdict.by_name ? resolved : to->address;
	ENSURE(policy->allows_by_default || policy->allow.count);
	ENSURE(!policy_denies_name(policy, to->name, to->port));
	ENSURE(!address_is_closed(dialled) || policy_may_open(policy, dialled));
}

/* What a rule allows, the same rule would deny. */
static void judge_request(const struct policy *policy, struct destination to, const char *path)
{
	struct request_facts request = request_facts_of("GET", path);
	FOREACH_SELECTOR(selector, &policy->allow)
		if (request_filter_covers(&selector->filter, &request))
			ENSURE(request_filter_may_cover(&selector->filter, &request));
	to.port = 443;
	to.carriage = CARRY_HTTP;
	policy_judge_request(policy, &to, &request, &(struct verdict){ 0 }, &(struct error){ 0 });
	query_has_own_credential(path);
	header_has_own_credential(&policy->credentials, to.name, "authorization", path);
}

void fuzz(struct bytes input)
{
	struct error err;
	json_auto_t *source = json_parse(next_part(&input), &err);
	owned(policy) policy = source ? policy_parse(source, &err) : NULL;
	if (!policy)
		return;
	struct destination to = { 0 };
	if (name_normalise(next_part(&input), to.name))
		policy_judge_lookup(policy, to.name, &(struct verdict){ 0 }, &err);
	else
		to.name[0] = 0;
	auto_free char *address = next_text(&input), *path = next_text(&input);
	address_parse(address, &to.address);
	static const uint16_t ports[] = { 80, 443, 22 };
	FOREACH(port, ports) {
		to.port = *port;
		for (to.carriage = CARRY_HTTP; to.carriage <= CARRY_RAW; to.carriage++) {
			judge(policy, &to, IPV4(10, 9, 0, 1));
			judge(policy, &to, to.address);
		}
	}
	judge_request(policy, to, path);
	FOREACH_RULE(rule, &policy->credentials)
		if (credential_rule_covers(rule,
					   &(struct request_line){ to.name, 443, "GET", path }) &&
		    rule->path_prefix) {
			path[strcspn(path, "?")] = 0;
			ENSURE(text_after(path, rule->path_prefix) && !strstr(path, "/../") &&
			       !strcasestr(path, "%2e") && !strchr(path, '\\'));
		}
}
