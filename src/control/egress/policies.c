#include "control/egress/policies.h"

#include "base/json.h"
#include "control/egress/secret_hosts.h"

#define RULES "network_credential_rules"
#define BINDINGS "credential_header_bindings"
#define METHODS "supported_http_methods"

static bool lists(const json_t *names, const char *name)
{
	for (size_t i = 0; i < json_array_size(names); i++)
		if (text_equal(json_string_value(json_array_get(names, i)), name))
			return true;
	return false;
}

json_t *policies_with_wording(json_t *policy, json_t *wording)
{
	if (!wording)
		return json_incref(policy);
	json_t *stored = json_copy(policy);
	json_object_set(stored, POLICY_WORDING, wording);
	return stored;
}

json_t *policies_made_read_only(json_t *stored, json_t *read_only)
{
	json_t *policy = json_copy(stored);
	json_object_set(policy, "read_only", read_only);
	return policy;
}

json_t *policies_without_wording(json_t *stored)
{
	if (!policies_wording(stored))
		return json_incref(stored);
	json_t *policy = json_copy(stored);
	json_object_del(policy, POLICY_WORDING);
	return policy;
}

json_t *policies_wording(const json_t *stored)
{
	return json_object_get(stored, POLICY_WORDING);
}

static struct policy *join(const struct policies *policies, json_t *policy, struct error *err)
{
	json_t *chosen = NULL;
	if (member_of_type(policy, "profiles", JSON_ARRAY, &chosen, err) < 0)
		return NULL;
	for (size_t i = 0; i < json_array_size(chosen); i++) {
		const char *name = json_string_value(json_array_get(chosen, i));
		if (!name || !json_object_get(policies->profiles, name)) {
			error_set(err, ERR_INVALID, "this server has no profile '%.100s'",
				  name ? name : "");
			return NULL;
		}
	}

	json_auto_t *profiles = json_array();
	const char *name;
	json_t *profile;
	json_object_foreach(policies->profiles, name, profile)
		if (json_get_bool(profile, "mandatory") || lists(chosen, name))
			json_array_append(profiles, profile);
	json_auto_t *source = json_pack("{sO sO sO*}", "policy", policy, "profiles", profiles,
					"eligible", policies->eligible);
	return policy_parse(source, err);
}

struct policy *policies_join(const struct policies *policies, json_t *policy, struct error *err)
{
	json_auto_t *rules = policies_without_wording(policy);
	return join(policies, rules, err);
}

struct policy *policies_deny_all(void)
{
	json_auto_t *source = json_pack("{s{}}", "policy");
	return policy_parse(source, &(struct error){ 0 });
}

int policies_check_profiles(const struct policies *policies, struct error *err)
{
	const char *name;
	json_t *profile;
	json_object_foreach(policies->profiles, name, profile) {
		json_auto_t *source = json_pack("{s{} s[O]}", "policy", "profiles", profile);
		owned(policy) parsed = policy_parse(source, err);
		if (!parsed)
			return error_wrap(err, "--egress-profiles: %s", name);
	}
	return 0;
}

/* A name may get its secret later, but an id that is of no use now never will be. */
static int check_reference(struct db *db, const struct sandbox *sandbox,
			   const struct credential_rule *rule, const char *id, struct error *err)
{
	scoped(stored_secret) secret = { 0 };
	if (secret_find_for(db, sandbox->org_id, &sandbox->scope, sandbox->id, id, &secret, err) <
	    0) {
		if (err->kind == ERR_NOT_FOUND)
			return error_field(err, "network_policy",
					   "there is no secret %s that this sandbox may use", id);
		return -1;
	}
	if (!secret_is_for_host(&secret, rule->host))
		return error_field(err, "network_policy", "the secret %s is not bound to %s",
				   secret.name, rule->host);
	return 0;
}

/* A secret that has been revoked since must not stand in the way of other changes. */
static bool has_reference(const struct policy *policy, const char *host, const char *id)
{
	FOREACH_RULE(rule, &policy->credentials)
		FOREACH_BINDING(binding, rule)
			if (text_equal(rule->host, host) && text_equal(binding->secret, id))
				return true;
	return false;
}

static int check_binding(struct db *db, const struct sandbox *sandbox, const struct policy *current,
			 const struct credential_rule *rule, const struct binding *binding,
			 struct error *err)
{
	if (text_equal(binding->value, HIDDEN_VALUE) && binding_is_credential(binding))
		return error_field(
			err, "network_policy",
			"%s stands for a stored value of %s, and the rule %s has none for "
			"%s; give the value itself",
			HIDDEN_VALUE, binding->header, rule->id, rule->host);
	if (!sandbox || !id_valid(binding->secret, ""))
		return 0;
	if (current && has_reference(current, rule->host, binding->secret))
		return 0;
	return check_reference(db, sandbox, rule, binding->secret, err);
}

/* Without the operator's profiles, which may have changed. */
static struct policy *parse_alone(json_t *policy)
{
	json_auto_t *source = json_pack("{so}", "policy", policies_without_wording(policy));
	return policy_parse(source, &(struct error){ 0 });
}

int policies_check(const struct policies *policies, const struct sandbox *sandbox, json_t *policy,
		   struct error *err)
{
	owned(policy) parsed = join(policies, policy, err);
	if (!parsed) {
		error_add_detail(err, "field", "network_policy");
		return error_wrap(err, "network_policy");
	}
	if (!sandbox && parsed->neighbours.count)
		return error_field(err, "network_policy",
				   "only a sandbox's own policy may name another sandbox");
	bool replaces = sandbox && sandbox->network_policy != policy;
	owned(policy) current = replaces ? parse_alone(sandbox->network_policy) : NULL;
	FOREACH_RULE(rule, &parsed->credentials)
		FOREACH_BINDING(binding, rule)
			if (check_binding(policies->db, sandbox, current, rule, binding, err) < 0)
				return -1;
	return 0;
}

/* Calls `visit` for each binding that sets a credential header to a plain value. */
static void visit_plain_credentials(json_t *policy,
				    void (*visit)(const json_t *rule, json_t *binding,
						  const json_t *context),
				    const json_t *context)
{
	const json_t *rules = json_object_get(policy, RULES);
	for (size_t i = 0; i < json_array_size(rules); i++) {
		const json_t *rule = json_array_get(rules, i);
		const json_t *bindings = json_object_get(rule, BINDINGS);
		for (size_t k = 0; k < json_array_size(bindings); k++) {
			json_t *binding = json_array_get(bindings, k);
			const char *header = json_get_text(binding, "header_name");
			if (header && header_is_credential(header) &&
			    json_get_text(binding, "value"))
				visit(rule, binding, context);
		}
	}
}

static void hide_value(const json_t *rule, json_t *binding, const json_t *unused)
{
	json_object_set_new(binding, "value", json_string(HIDDEN_VALUE));
}

static json_t *plain_value_in(const json_t *rule, const char *header)
{
	const json_t *bindings = json_object_get(rule, BINDINGS);
	for (size_t i = 0; i < json_array_size(bindings); i++) {
		const json_t *binding = json_array_get(bindings, i);
		if (strcasecmp(json_get_text(binding, "header_name"), header) == 0)
			return json_object_get(binding, "value");
	}
	return NULL;
}

static bool agree_on(const json_t *one, const json_t *other, const char *key)
{
	return json_equal(json_object_get(one, key), json_object_get(other, key));
}

static bool has_same_host(const json_t *rule, const json_t *other)
{
	const json_t *to = json_object_get(rule, "destination");
	const json_t *other_to = json_object_get(other, "destination");
	return agree_on(to, other_to, "exact_host") || agree_on(to, other_to, "wildcard_host");
}

static bool has_same_reach(const json_t *rule, const json_t *other)
{
	bool has_methods = json_object_get(rule, METHODS) || json_object_get(other, METHODS);
	return agree_on(rule, other, "destination") &&
	       (!has_methods || agree_on(rule, other, METHODS));
}

/* A value never moves to another host, where whoever may not read it could receive it. Where rules
 * share an id and a host, only one that is unchanged can be told from the others. */
static void restore_value(const json_t *rule, json_t *binding, const json_t *current)
{
	if (!text_equal(json_get_text(binding, "value"), HIDDEN_VALUE))
		return;
	const json_t *rules = json_object_get(current, RULES);
	json_t *found = NULL;
	size_t candidates = 0;
	for (size_t i = 0; i < json_array_size(rules); i++) {
		const json_t *old = json_array_get(rules, i);
		json_t *value = plain_value_in(old, json_get_text(binding, "header_name"));
		if (!json_is_string(value) || !agree_on(rule, old, "rule_id") ||
		    !has_same_host(rule, old))
			continue;
		if (has_same_reach(rule, old)) {
			json_object_set(binding, "value", value);
			return;
		}
		found = value;
		candidates++;
	}
	if (candidates == 1)
		json_object_set(binding, "value", found);
}

json_t *policies_with_values(const json_t *policy, const json_t *current)
{
	json_t *whole = json_deep_copy(policy);
	visit_plain_credentials(whole, restore_value, current);
	return whole;
}

static void fill_in(json_t *defaults, const json_t *given)
{
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)given, key, value) {
		if (json_is_object(value) && json_object_get(defaults, key))
			fill_in(json_object_get(defaults, key), value);
		else if (!json_is_null(value))
			json_object_set_new(defaults, key, json_deep_copy(value));
	}
}

static json_t *with_defaults(const json_t *policy)
{
	json_t *whole = json_pack("{ss s{ss s[] s[]} ss s[] s[]}", "version", "v1", "egress",
				  "default_action", "deny", "allow", "deny", "tls_interception",
				  "on", "tls_interception_exemptions", RULES);
	json_auto_t *rules = policies_without_wording((json_t *)policy);
	fill_in(whole, rules);
	return whole;
}

json_t *policies_with_defaults(const json_t *policy)
{
	json_t *whole = with_defaults(policy);
	visit_plain_credentials(whole, hide_value, NULL);
	return whole;
}

struct policy_tag policies_tag(const json_t *policy)
{
	json_auto_t *whole = with_defaults(policy);
	scoped(buffer) text = { 0 };
	json_write(whole, &text);
	struct policy_tag tag;
	text_print(tag.text, "\"%.32s\"", digest_of(buffer_bytes(&text)).hex);
	return tag;
}

int policies_check_tag(const json_t *policy, const char *expected, struct error *err)
{
	if (!expected || text_among(expected, STRINGS("*", policies_tag(policy).text)))
		return 0;
	return error_set(err, ERR_PRECONDITION, "the network policy has changed since it was read");
}
