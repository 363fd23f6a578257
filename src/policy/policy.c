#include "policy/policy.h"

#include "base/alloc.h"
#include "base/text.h"

#define EXEMPTIONS "tls_interception_exemptions"

/* Leaves `value` alone if the member is absent. */
static int read_switch(const json_t *object, const char *key, const char *yes, const char *no,
		       bool *value, struct error *err)
{
	const char *text = NULL;
	if (member_text(object, key, &text, err) < 0)
		return -1;
	if (text && !text_among(text, STRINGS(yes, no)))
		return error_set(err, ERR_WRONG_SHAPE, "%s must be %s or %s", key, yes, no);
	*value = text ? text_equal(text, yes) : *value;
	return 0;
}

static int read_own(struct policy *policy, const json_t *own, struct error *err)
{
	const char *version = "v1";
	json_t *egress = NULL, *rules = NULL;
	if (members_known(own,
			  STRINGS("version", "egress", "tls_interception", EXEMPTIONS,
				  "network_credential_rules", "profiles"),
			  err) < 0 ||
	    member_text(own, "version", &version, err) < 0 ||
	    member_of_type(own, "egress", JSON_OBJECT, &egress, err) < 0 ||
	    (egress &&
	     members_known(egress, STRINGS("default_action", "allow", "deny"), err) < 0) ||
	    read_switch(egress, "default_action", "allow", "deny", &policy->allows_by_default,
			err) < 0 ||
	    selectors_add(&policy->allow, egress, "allow", err) < 0 ||
	    selectors_add(&policy->deny, egress, "deny", err) < 0 ||
	    read_switch(own, "tls_interception", "on", "off", &policy->intercepts, err) < 0 ||
	    selectors_add(&policy->exempt, own, EXEMPTIONS, err) < 0 ||
	    member_of_type(own, "network_credential_rules", JSON_ARRAY, &rules, err) < 0 ||
	    credential_rules_parse(rules, &policy->credentials, err) < 0)
		return -1;
	if (!text_equal(version, "v1"))
		return error_set(err, ERR_WRONG_SHAPE, "version must be v1");
	if (policy->credentials.count && !policy->intercepts)
		return error_set(err, ERR_INVALID,
				 "network_credential_rules need tls_interception on");
	return 0;
}

static int read_limits(struct policy *policy, const json_t *profile, struct error *err)
{
	bool mandatory, insists = false;
	if (members_known(
		    profile,
		    STRINGS("mandatory", "allow", "deny", "only", "tls_interception", EXEMPTIONS),
		    err) < 0 ||
	    member_bool(profile, "mandatory", &mandatory, err) < 0 ||
	    read_switch(profile, "tls_interception", "on", "off", &insists, err) < 0 ||
	    selectors_add(&policy->deny, profile, "deny", err) < 0)
		return -1;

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
	*policy = (struct policy){ .references = 1,
				   .source = json_incref(source),
				   .intercepts = true };
	if (read_own(policy, json_object_get(source, "policy"), err) < 0 ||
	    read_profiles(policy, json_object_get(source, "profiles"), err) < 0 ||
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
