#include "api/e2b/network.h"

#include "base/alloc.h"
#include "policy/address.h"
#include "policy/credentials.h"

#define ENTRIES_MAX 512

static const struct range everywhere = { 0, UINT32_MAX };

struct lists {
	struct strings allowed, denied;
	json_t *allow, *deny;
	bool allows_names, denies_all;
};

static void lists_clear(struct lists *lists)
{
	strings_clear(&lists->allowed);
	strings_clear(&lists->denied);
	json_decref(lists->allow);
	json_decref(lists->deny);
}

static json_t *selector_of(const char *entry)
{
	const char *kind = *entry == '*' ? "wildcard_domain" : "domain";
	if (range_parse(entry, &(struct range){ 0 }))
		kind = strchr(entry, '/') ? "cidr" : "ip";
	return json_pack("{ss}", kind, entry);
}

/* With us a denial wins and with E2B an allowance, so a block is halved until each part is one or
 * the other. */
static void deny_unless_allowed(struct lists *lists, struct range block)
{
	bool overlaps = false;
	for (size_t i = 0; i < lists->allowed.count; i++) {
		struct range allowed;
		if (!range_parse(lists->allowed.items[i], &allowed) || allowed.first > allowed.last)
			continue;
		if (allowed.first <= block.first && block.last <= allowed.last)
			return;
		overlaps = overlaps || (allowed.first <= block.last && block.first <= allowed.last);
	}
	uint32_t middle = block.first + (block.last - block.first) / 2;
	if (!overlaps) {
		json_array_append_new(
			lists->deny,
			json_pack("{so}", "cidr",
				  json_sprintf("%s/%d", address_text(block.first).text,
					       32 - __builtin_popcount(block.last - block.first))));
	} else if (json_array_size(lists->deny) < 8 * (size_t)ENTRIES_MAX) {
		deny_unless_allowed(lists, (struct range){ block.first, middle });
		deny_unless_allowed(lists, (struct range){ middle + 1, block.last });
	} else { /* there are too many for a policy, which will say so */
		json_array_append_new(lists->deny, selector_of("0.0.0.0/0"));
	}
}

static int read_denials(struct lists *lists, struct error *err)
{
	for (size_t i = 0; i < lists->denied.count; i++) {
		struct range range;
		if (!range_parse(lists->denied.items[i], &range))
			return error_set(
				err, ERR_INVALID,
				"denyOut takes only addresses and CIDR blocks, not '%.100s'",
				lists->denied.items[i]);
		lists->denies_all =
			lists->denies_all || memcmp(&range, &everywhere, sizeof(range)) == 0;
	}
	for (size_t i = 0; !lists->denies_all && i < lists->denied.count; i++) {
		struct range range;
		if (range_parse(lists->denied.items[i], &range) && range.first <= range.last)
			deny_unless_allowed(lists, range);
		fiber_share();
	}
	return 0;
}

static int allow_resolvers(const json_t *options, struct lists *lists, struct error *err)
{
	scoped(strings) resolvers = { 0 };
	if (member_texts(options, "dnsServers", &resolvers, err) < 0)
		return -1;
	for (size_t i = 0; i < resolvers.count; i++) {
		if (!address_parse(resolvers.items[i], &(uint32_t){ 0 }))
			return error_set(err, ERR_INVALID, "dnsServers takes only IPv4 addresses");
		if (lists->allows_names)
			strings_add(&lists->allowed, "%s", resolvers.items[i]);
	}
	return 0;
}

static int translate_lists(const json_t *options, struct lists *lists, struct error *err)
{
	for (size_t i = 0; i < lists->allowed.count; i++)
		if (!range_parse(lists->allowed.items[i], &(struct range){ 0 }))
			lists->allows_names = true;
	if (allow_resolvers(options, lists, err) < 0)
		return -1;
	if (lists->allowed.count > ENTRIES_MAX || lists->denied.count > ENTRIES_MAX)
		return error_set(err, ERR_INVALID, "allowOut and denyOut may each have %d entries",
				 ENTRIES_MAX);
	if (read_denials(lists, err) < 0)
		return -1;
	if (lists->allows_names && !lists->denies_all)
		return error_set(
			err, ERR_INVALID,
			"with a domain in allowOut, denyOut must have ALL_TRAFFIC (0.0.0.0/0)");
	for (size_t i = 0; i < lists->allowed.count; i++)
		json_array_append_new(lists->allow, selector_of(lists->allowed.items[i]));
	return 0;
}

static json_t *binding_of(struct e2b_call *call, const char *header, const char *value,
			  struct error *err)
{
	const char *mark = strstr(value, "${e2b."), *name = text_after(mark, SECRET_MARK),
		   *end = name ? strchr(name, '}') : NULL;
	if (!mark)
		return json_pack("{ss ss}", "header_name", header, "value", value);
	if (!end || strstr(end, "${e2b.")) {
		error_set(err, ERR_INVALID,
			  strstr(value, "${e2b.identity")
				  ? "Airlock does not support iam, whose token the header %.100s "
				    "names"
				  : "the header %.100s may name one secret, as " SECRET_MARK
				    "NAME}",
			  header);
		return NULL;
	}
	/* A secret may come after the rule that names it. */
	auto_free char *written = xformat("%.*s", (int)(end - name), name);
	scoped(stored_secret) secret = { 0 };
	bool is_known = e2b_find_secret(call, written, &secret, err) == 0;
	if (!is_known && err->kind != ERR_NOT_FOUND)
		return NULL;
	text_make_lower(written);
	return json_pack(
		"{ss ss so}", "header_name", header, "secret", is_known ? secret.name : written,
		"value_template",
		json_sprintf("%.*s" TEMPLATE_SLOT "%s", (int)(mark - value), value, end + 1));
}

/* Of two rules that set one header, the later wins. */
static json_t *bindings_of(struct e2b_call *call, const json_t *rules, struct error *err)
{
	json_auto_t *by_header = json_object(), *bindings = json_array();
	const char *header;
	json_t *value;
	for (size_t i = 0; i < json_array_size(rules); i++) {
		json_t *transform = NULL, *headers = NULL;
		if (members_known(json_array_get(rules, i), STRINGS("transform"), err) < 0 ||
		    member_of_type(json_array_get(rules, i), "transform", JSON_OBJECT, &transform,
				   err) < 0 ||
		    e2b_check_members(transform, STRINGS("headers"), err) < 0 ||
		    member_of_type(transform, "headers", JSON_OBJECT, &headers, err) < 0)
			return NULL;
		json_object_foreach(headers, header, value) {
			auto_free char *lower = xstrdup(header);
			const char *text = "";
			text_make_lower(lower);
			if (member_text(headers, header, &text, err) < 0 ||
			    json_object_set_new(by_header, lower,
						binding_of(call, header, text, err)) < 0)
				return NULL;
		}
	}
	json_object_foreach(by_header, header, value)
		json_array_append(bindings, value);
	return json_incref(bindings);
}

static size_t narrowness(const char *domain)
{
	return *domain == '*' ? strlen(domain) : SIZE_MAX;
}

/* Only the narrowest domain's rules apply, so they come first and are final. */
static int add_rules(struct e2b_call *call, json_t *by_domain, json_t *rules, struct error *err)
{
	const char *domain;
	json_t *its_rules;
	if (json_object_size(by_domain) > ENTRIES_MAX)
		return error_set(err, ERR_INVALID, "rules may have %d domains", ENTRIES_MAX);
	json_object_foreach(by_domain, domain, its_rules) {
		json_t *bindings = NULL;
		if (member_of_type(by_domain, domain, JSON_ARRAY, &its_rules, err) == 0)
			bindings = bindings_of(call, its_rules, err);
		if (!bindings)
			return error_wrap(err, "the rules for %.100s", domain);
		size_t place = 0;
		while (place < json_array_size(rules) &&
		       narrowness(json_get_text(json_array_get(rules, place), "rule_id")) >=
			       narrowness(domain))
			place++;
		json_array_insert_new(
			rules, place,
			json_pack("{ss s{ss} so sb}", "rule_id", domain, "destination",
				  *domain == '*' ? "wildcard_host" : "exact_host", domain,
				  "credential_header_bindings", bindings, "final", true));
	}
	return 0;
}

json_t *e2b_policy(struct e2b_call *call, const json_t *options, bool allows_internet,
		   struct error *err)
{
	scoped(lists) lists = { .allow = json_array(),
				.deny = json_array(),
				.denies_all = !allows_internet };
	json_auto_t *rules = json_array();
	json_t *by_domain = NULL;
	if (member_texts(options, "allowOut", &lists.allowed, err) < 0 ||
	    member_texts(options, "denyOut", &lists.denied, err) < 0 ||
	    member_of_type(options, "rules", JSON_OBJECT, &by_domain, err) < 0 ||
	    add_rules(call, by_domain, rules, err) < 0 || translate_lists(options, &lists, err) < 0)
		return NULL;

	/* As with E2B, TLS is left alone where nothing depends on what is in it. */
	return json_pack("{s{ss sO sO} ss sO}", "egress", "default_action",
			 lists.denies_all ? "deny" : "allow", "allow", lists.allow, "deny",
			 lists.deny, "tls_interception",
			 lists.allows_names || json_array_size(rules) ? "on" : "off",
			 "network_credential_rules", rules);
}

int e2b_check_ingress(const json_t *options, struct error *err)
{
	const char *mask = NULL;
	json_t *ports = NULL;
	bool exposes_loopback = true;
	if (member_text(options, "maskRequestHost", &mask, err) < 0 ||
	    member_of_type(options, "httpsPorts", JSON_ARRAY, &ports, err) < 0 ||
	    member_bool(options, "exposeLocalhostPorts", &exposes_loopback, err) < 0)
		return -1;
	if (!exposes_loopback)
		return error_set(err, ERR_INVALID,
				 "Airlock does not support turning exposeLocalhostPorts off");
	if (mask && !text_made_of(mask, LETTERS DIGITS ".-_:[]${}", 1, 255))
		return error_set(err, ERR_INVALID,
				 "maskRequestHost must be a host, which may have ${PORT} in it");
	for (size_t i = 0; i < json_array_size(ports); i++) {
		uint16_t port;
		if (port_parse(json_array_get(ports, i), &port, err) < 0 || port == ENVD_PORT ||
		    i == ENTRIES_MAX)
			return error_set(err, ERR_INVALID,
					 "httpsPorts must list up to %d ports other than %d",
					 ENTRIES_MAX, ENVD_PORT);
	}
	return 0;
}
