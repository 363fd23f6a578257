#include "client/policy_flags.h"

#include "base/alloc.h"

void policy_flags_clear(struct policy_flags *flags)
{
	strings_clear(&flags->allow);
	strings_clear(&flags->deny);
	strings_clear(&flags->exempt);
	strings_clear(&flags->secrets);
	strings_clear(&flags->profiles);
}

json_t *member_or_new(json_t *object, const char *key, json_t *(*make)(void))
{
	if (!json_object_get(object, key) || json_is_null(json_object_get(object, key)))
		json_object_set_new(object, key, make());
	return json_object_get(object, key);
}

/* Reads PORT[,PORT...], and consumes `text`. Returns NULL if it is no such list. */
static json_t *parse_ports(char *text)
{
	json_auto_t *ports = json_array();
	while (text) {
		uint64_t port;
		if (!text_to_u64(strsep(&text, ","), &port) || !port || port > UINT16_MAX)
			return NULL;
		json_array_append_new(ports, json_integer((json_int_t)port));
	}
	return json_incref(ports);
}

/* Returns a selector without ports, or NULL if the text is no address, range or pattern. */
static json_t *parse_host(const char *host)
{
	if (range_parse(host, &(struct range){ 0 }))
		return json_pack("{ss}", strchr(host, '/') ? "cidr" : "ip", host);
	char pattern[PATTERN_SIZE];
	if (pattern_parse(host, pattern, &(struct error){ 0 }) < 0)
		return NULL;
	return json_pack("{ss}", *pattern == '*' ? "wildcard_domain" : "domain", pattern);
}

static json_t *read_selector(const char *text, struct error *err)
{
	auto_free char *copy = xstrdup(text);
	char *rest = copy;
	json_auto_t *selector = parse_host(strsep(&rest, ":"));
	json_auto_t *ports = rest ? parse_ports(rest) : NULL;
	if (!selector || (rest && !ports)) {
		error_set(err, ERR_INVALID,
			  "'%s' is not a host such as api.example.com, *.example.com:22 or "
			  "192.0.2.0/24",
			  text);
		return NULL;
	}
	if (ports)
		json_object_set(selector, "ports", ports);
	return json_incref(selector);
}

static void add_once(json_t *list, json_t *item)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (json_equal(json_array_get(list, i), item))
			return;
	json_array_append(list, item);
}

static int add_selectors(json_t *object, const char *key, const struct strings *texts,
			 struct error *err)
{
	for (size_t i = 0; i < texts->count; i++) {
		json_auto_t *selector = read_selector(texts->items[i], err);
		if (!selector)
			return -1;
		add_once(member_or_new(object, key, json_array), selector);
	}
	return 0;
}

/* What was typed may be the secret itself, by mistake, so the error does not repeat it. */
int read_secret_flag(const char *text, struct secret_flag *flag, struct error *err)
{
	const char *at = strchr(text, '@');
	json_auto_t *selector = at ? read_selector(at + 1, err) : NULL;
	const char *exact = json_get_text(selector, "domain");
	const char *host = exact ? exact : json_get_text(selector, "wildcard_domain");
	const json_t *ports = json_object_get(selector, "ports");
	if (!host || json_array_size(ports) > 1 ||
	    !text_print(flag->name, "%.*s", (int)(at - text), text) ||
	    !text_made_of(flag->name, LETTERS DIGITS "_", 1, SIZE_MAX))
		return error_set(
			err, ERR_INVALID,
			"--secret takes a variable's name and a host, as in TOKEN@api.example.com");
	text_copy(flag->host, host);
	flag->port = ports ? (int)json_integer_value(json_array_get(ports, 0)) : 443;
	return 0;
}

static int add_secret_rule(const char *text, json_t *policy, struct error *err)
{
	struct secret_flag flag;
	if (read_secret_flag(text, &flag, err) < 0)
		return -1;
	json_auto_t *rule = json_pack(
		"{ss s{ss si} s[{ss ss}]}", "rule_id", flag.name, "destination",
		*flag.host == '*' ? "wildcard_host" : "exact_host", flag.host, "port", flag.port,
		"credential_placeholders", "env", flag.name, "secret", flag.name);
	add_once(member_or_new(policy, "network_credential_rules", json_array), rule);
	return 0;
}

int policy_flags_apply(const struct policy_flags *flags, json_t *policy, struct error *err)
{
	json_t *egress = member_or_new(policy, "egress", json_object);
	if (flags->internet)
		json_object_set_new(egress, "default_action", json_string("allow"));
	for (size_t i = 0; i < flags->profiles.count; i++)
		json_array_append_new(member_or_new(policy, "profiles", json_array),
				      json_text_or_null(flags->profiles.items[i]));
	for (size_t i = 0; i < flags->secrets.count; i++)
		if (add_secret_rule(flags->secrets.items[i], policy, err) < 0)
			return -1;
	if (add_selectors(egress, "allow", &flags->allow, err) < 0 ||
	    add_selectors(egress, "deny", &flags->deny, err) < 0)
		return -1;
	return add_selectors(policy, "tls_interception_exemptions", &flags->exempt, err);
}

bool policy_flags_given(const struct policy_flags *flags)
{
	return flags->file || flags->internet || flags->allow.count || flags->deny.count ||
	       flags->exempt.count || flags->secrets.count || flags->profiles.count;
}
