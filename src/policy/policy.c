#include "policy/policy.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/neighbours.h"
#include "policy/schemas.h"

#define EXEMPTIONS "tls_interception_exemptions"

static const struct selector *first_narrow(const struct selectors *list)
{
	FOREACH_SELECTOR(selector, list)
		if (selector->is_narrow)
			return selector;
	return NULL;
}

static int refuse_unopened(const char *rule, const struct selector *exemption, struct error *err)
{
	if (!exemption)
		return error_set(err, ERR_INVALID, "the rule '%s' needs tls_interception on", rule);
	return error_set(err, ERR_INVALID,
			 "the rule '%s' needs to see requests, which the exemption '%s' hides",
			 rule, exemption->label);
}

static int check_opened(const struct policy *policy, const struct selector *selector,
			struct error *err)
{
	if (!policy->intercepts)
		return refuse_unopened(selector->label, NULL, err);
	FOREACH_SELECTOR(exemption, &policy->exempt)
		if (selectors_overlap(selector, exemption))
			return refuse_unopened(selector->label, exemption, err);
	return 0;
}

/* A verdict never lets an unopened flow past such rules. This only tells their author at once. */
static int check_rules_see_requests(const struct policy *policy, struct error *err)
{
	const struct selectors *const lists[] = { &policy->allow, &policy->deny };
	FOREACH(list, lists)
		FOREACH_SELECTOR(selector, *list)
			if (selector->is_narrow && check_opened(policy, selector, err) < 0)
				return -1;
	FOREACH_RULE(rule, &policy->credentials) {
		const struct selector host = { (char *)rule->id, (char *)rule->host };
		if (rule->is_exclusive && check_opened(policy, &host, err) < 0)
			return -1;
	}
	return 0;
}

static bool names_sandbox(const struct selectors *list)
{
	FOREACH_SELECTOR(selector, list)
		if (selector->sandbox)
			return true;
	return false;
}

/* A mistyped method would deny nothing. */
static int check_deny_rule(const struct selector *selector, struct error *err)
{
	if (selector->git.path)
		return error_set(err, ERR_INVALID,
				 "git can only be allowed; deny a repository by its paths");
	const struct strings *methods = &selector->filter.methods;
	for (size_t i = 0; i < methods->count; i++)
		if (!method_is_known(methods->items[i]))
			return error_set(err, ERR_INVALID,
					 "a deny rule has %s, which is no known method",
					 methods->items[i]);
	return 0;
}

static int check_lists(const struct policy *policy, struct error *err)
{
	bool has_stray_sandbox = names_sandbox(&policy->allow) || names_sandbox(&policy->deny) ||
				 names_sandbox(&policy->exempt) || names_sandbox(&policy->writable);
	for (size_t i = 0; i < policy->ceiling_count; i++)
		has_stray_sandbox |= names_sandbox(&policy->ceilings[i]);
	if (has_stray_sandbox)
		return error_set(err, ERR_INVALID,
				 "only a sandbox's own allow list can name a sandbox");
	if (first_narrow(&policy->exempt))
		return error_set(err, ERR_INVALID, "an exemption has no methods, paths or git");
	FOREACH_SELECTOR(selector, &policy->deny)
		if (check_deny_rule(selector, err) < 0)
			return -1;
	return 0;
}

static bool has_narrow_selectors(const struct policy *policy)
{
	for (size_t i = 0; i < policy->ceiling_count; i++)
		if (first_narrow(&policy->ceilings[i]))
			return true;
	return policy->is_read_only || first_narrow(&policy->allow) || first_narrow(&policy->deny);
}

static int read_own(struct policy *policy, const json_t *own, struct error *err)
{
	if (schema_check(&network_policy_schema, NULL, own ? own : json_null(), err) < 0) {
		err->detail_count = 0; /* the caller names the whole policy as the field at fault */
		return -1;
	}
	const json_t *egress = json_object_get(own, "egress");
	const json_t *rules = json_object_get(own, "network_credential_rules");
	policy->allows_by_default = text_equal(json_get_text(egress, "default_action"), "allow");
	policy->asks = text_equal(json_get_text(egress, "default_action"), "ask");
	policy->intercepts = !text_equal(json_get_text(own, "tls_interception"), "off");
	if (selectors_add(&policy->allow, egress, "allow", err) < 0 ||
	    selectors_add(&policy->deny, egress, "deny", err) < 0 ||
	    selectors_add(&policy->exempt, own, EXEMPTIONS, err) < 0 ||
	    credential_rules_parse(rules, &policy->credentials, err) < 0)
		return -1;
	const json_t *read_only = json_object_get(own, "read_only");
	policy->is_read_only = json_is_object(read_only);
	if (selectors_add(&policy->writable, read_only, "except", err) < 0)
		return -1;
	if (policy->credentials.count && !policy->intercepts)
		return error_set(err, ERR_INVALID,
				 "network_credential_rules need tls_interception on");
	if (policy->asks && !policy->intercepts)
		return error_set(err, ERR_INVALID, "default_action ask needs tls_interception on");
	if (neighbours_extract(&policy->allow, &policy->neighbours, err) < 0)
		return -1;
	if (check_lists(policy, err) < 0)
		return -1;
	return check_rules_see_requests(policy, err);
}

static int read_limits(struct policy *policy, const json_t *profile, struct error *err)
{
	if (schema_check(&profile_schema, NULL, profile, err) < 0 ||
	    selectors_add(&policy->deny, profile, "deny", err) < 0)
		return -1;

	bool insists = text_equal(json_get_text(profile, "tls_interception"), "on");
	const json_t *only = json_object_get(profile, "only");
	bool has_ceiling = only && !json_is_null(only);
	if (insists || has_ceiling) {
		policy->intercepts = true;
		selectors_clear(&policy->exempt);
	}
	if (has_ceiling)
		return selectors_add(&policy->ceilings[policy->ceiling_count++], profile, "only",
				     err);
	return 0;
}

/* Limits come first, so that they drop the sandbox's exemptions and never the operator's. */
static int read_profiles(struct policy *policy, const json_t *profiles, struct error *err)
{
	size_t index;
	json_t *profile;
	policy->ceilings = xzalloc((json_array_size(profiles) + 1) * sizeof(*policy->ceilings));
	json_array_foreach(profiles, index, profile)
		if (read_limits(policy, profile, err) < 0)
			return -1;
	json_array_foreach(profiles, index, profile)
		if (selectors_add(&policy->allow, profile, "allow", err) < 0 ||
		    selectors_add(&policy->exempt, profile, EXEMPTIONS, err) < 0)
			return -1;
	policy->has_narrow_selectors = has_narrow_selectors(policy);
	policy->intercepts |= policy->has_narrow_selectors;
	return check_lists(policy, err);
}

struct policy *policy_parse(json_t *source, struct error *err)
{
	owned(policy) policy = xzalloc(sizeof(*policy));
	*policy = (struct policy){ .references = 1, .source = json_incref(source) };
	if (read_own(policy, json_object_get(source, "policy"), err) < 0 ||
	    read_profiles(policy, json_object_get(source, "profiles"), err) < 0 ||
	    schema_check(&selectors_schema, "eligible", json_object_get(source, "eligible"), err) <
		    0 ||
	    selectors_add(&policy->eligible, source, "eligible", err) < 0)
		return NULL;
	return take(policy);
}

struct policy *policy_hold(struct policy *policy)
{
	policy->references++;
	return policy;
}

void policy_release(struct policy *policy)
{
	if (!policy || --policy->references)
		return;
	selectors_clear(&policy->allow);
	selectors_clear(&policy->deny);
	selectors_clear(&policy->exempt);
	selectors_clear(&policy->neighbours);
	selectors_clear(&policy->writable);
	selectors_clear(&policy->eligible);
	for (size_t i = 0; i < policy->ceiling_count; i++)
		selectors_clear(&policy->ceilings[i]);
	free(policy->ceilings);
	credential_rules_clear(&policy->credentials);
	json_decref(policy->source);
	free(policy);
}
