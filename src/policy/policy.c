#include "policy/policy.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/schemas.h"

#define EXEMPTIONS "tls_interception_exemptions"

static int read_own(struct policy *policy, const json_t *own, struct error *err)
{
	if (schema_check(&network_policy_schema, NULL, own ? own : json_null(), err) < 0) {
		err->detail_count = 0; /* the caller names the whole policy as the field at fault */
		return -1;
	}
	const json_t *egress = json_object_get(own, "egress");
	const json_t *rules = json_object_get(own, "network_credential_rules");
	policy->allows_by_default = text_equal(json_get_text(egress, "default_action"), "allow");
	policy->intercepts = !text_equal(json_get_text(own, "tls_interception"), "off");
	if (selectors_add(&policy->allow, egress, "allow", err) < 0 ||
	    selectors_add(&policy->deny, egress, "deny", err) < 0 ||
	    selectors_add(&policy->exempt, own, EXEMPTIONS, err) < 0 ||
	    credential_rules_parse(rules, &policy->credentials, err) < 0)
		return -1;
	if (policy->credentials.count && !policy->intercepts)
		return error_set(err, ERR_INVALID,
				 "network_credential_rules need tls_interception on");
	return 0;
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
	return 0;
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
	selectors_clear(&policy->eligible);
	for (size_t i = 0; i < policy->ceiling_count; i++)
		selectors_clear(&policy->ceilings[i]);
	free(policy->ceilings);
	credential_rules_clear(&policy->credentials);
	json_decref(policy->source);
	free(policy);
}
