/* A sandbox's egress, shown as E2B's network options. */
#include "api/e2b/network.h"
#include "control/egress/policies.h"

static void hide_headers(json_t *headers)
{
	const char *name;
	json_t *value;
	json_object_foreach(headers, name, value) {
		const char *text = json_string_value(value);
		if (text && header_is_credential(name) && !strstr(text, SECRET_MARK))
			json_string_set(value, HIDDEN_VALUE);
	}
}

static json_t *hide_values(const json_t *options)
{
	json_t *copy = options ? json_deep_copy(options) : json_object(), *rules;
	const char *domain;
	json_object_foreach(json_object_get(copy, "rules"), domain, rules) {
		for (size_t i = 0; i < json_array_size(rules); i++) {
			json_t *transform = json_object_get(json_array_get(rules, i), "transform");
			hide_headers(json_object_get(transform, "headers"));
		}
	}
	return copy;
}

/* An allow rule for some requests is left out, or a client that sends the list back would open the
 * whole host. */
static json_t *entries_of(const json_t *egress, const char *list)
{
	static const char *const keys[] = { "domain", "wildcard_domain", "ip", "cidr" };
	json_t *entries = json_array();
	json_t *selector;
	size_t index;
	json_array_foreach(json_object_get(egress, list), index, selector) {
		bool is_narrow = json_array_size(json_object_get(selector, "methods")) ||
				 json_array_size(json_object_get(selector, "paths"));
		if (is_narrow && text_equal(list, "allow"))
			continue;
		FOREACH(key, keys)
			json_array_append(entries, json_object_get(selector, *key));
	}
	return entries;
}

/* As E2B would have it written, or NULL for Basic credentials, which it has no way to write. */
static json_t *value_of(const json_t *binding)
{
	const char *plain = json_get_text(binding, "value");
	const char *name = json_get_text(binding, "secret");
	const char *template = json_get_text(binding, "value_template");
	if (plain || json_get_text(binding, "basic_username"))
		return plain ? json_string(plain) : NULL;
	if (!name)
		name = json_get_text(binding, "credential_reference_id");
	if (!template)
		template = TEMPLATE_SLOT;
	const char *slot = strstr(template, TEMPLATE_SLOT);
	return json_sprintf("%.*s%s%s}%s", (int)(slot - template), template, SECRET_MARK, name,
			    slot + strlen(TEMPLATE_SLOT));
}

static void add_rule(json_t *by_domain, const json_t *rule)
{
	const json_t *destination = json_object_get(rule, "destination");
	const json_t *bindings = json_object_get(rule, "credential_header_bindings");
	const char *domain = json_get_text(destination, "exact_host");
	if (!domain)
		domain = json_get_text(destination, "wildcard_host");
	json_t *headers = json_object();
	for (size_t i = 0; i < json_array_size(bindings); i++) {
		const json_t *binding = json_array_get(bindings, i);
		json_object_set_new(headers, json_get_text(binding, "header_name"),
				    value_of(binding));
	}
	if (!json_object_get(by_domain, domain))
		json_object_set_new(by_domain, domain, json_array());
	/* The first rule wins with us, and the last with E2B. */
	json_array_insert_new(json_object_get(by_domain, domain), 0,
			      json_pack("{s{so}}", "transform", "headers", headers));
}

static void set_unless_empty(json_t *options, const char *name, json_t *value)
{
	if (json_array_size(value) || json_object_size(value))
		json_object_set(options, name, value);
}

/* E2B has no words for ports, paths and methods. */
static json_t *options_of(const json_t *policy)
{
	const json_t *egress = json_object_get(policy, "egress");
	const json_t *rules = json_object_get(policy, "network_credential_rules");
	json_auto_t *allowed = entries_of(egress, "allow");
	json_auto_t *denied = entries_of(egress, "deny");
	json_auto_t *by_domain = json_object();
	if (!text_equal(json_get_text(egress, "default_action"), "allow"))
		json_array_append_new(denied, json_string("0.0.0.0/0"));
	for (size_t i = 0; i < json_array_size(rules); i++)
		add_rule(by_domain, json_array_get(rules, i));

	json_t *options = json_object();
	set_unless_empty(options, "allowOut", allowed);
	set_unless_empty(options, "denyOut", denied);
	set_unless_empty(options, "rules", by_domain);
	return options;
}

static bool options_give_policy(struct e2b_call *call, const json_t *options, bool allows_internet,
				const json_t *shown_policy)
{
	struct error err;
	json_auto_t *policy = e2b_policy(call, options, allows_internet, &err);
	if (!policy)
		return false;
	json_object_set(policy, "profiles", json_object_get(shown_policy, "profiles"));
	json_auto_t *shown = policies_with_defaults(policy);
	return json_equal(shown, shown_policy);
}

json_t *e2b_policy_wording(const json_t *policy, const json_t *options, json_t *internet)
{
	json_auto_t *shown = policies_with_defaults(policy);
	json_auto_t *derived = options_of(shown);
	json_auto_t *given = hide_values(options);
	if (!json_is_boolean(internet) && json_equal(given, derived))
		return NULL;
	return json_pack("{sO sO?}", "egress", given, "internet", internet);
}

/* A wording is shown only if it gives the rules that are enforced. It may name a secret by an id
 * that is gone, and one from release 0.1.0 may be older than the rules. */
json_t *e2b_egress_view(struct e2b_call *call, const struct sandbox *sandbox)
{
	json_auto_t *policy = policies_with_defaults(sandbox->network_policy);
	const json_t *wording = policies_wording(sandbox->network_policy);
	json_t *internet = json_object_get(wording, "internet");
	json_auto_t *options = hide_values(json_object_get(wording, "egress"));
	if (wording && options_give_policy(call, options, !json_is_false(internet), policy))
		return json_pack("{sO sO?}", "egress", options, "internet", internet);
	return json_pack("{so sn}", "egress", options_of(policy), "internet");
}
