#include "client/selector_text.h"

#include <ctype.h>

#include "base/alloc.h"
#include "policy/selector.h"

#define BLANKS " \t"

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

json_t *selector_of_host(const char *host)
{
	if (range_parse(host, &(struct range){ 0 }))
		return json_pack("{ss}", strchr(host, '/') ? "cidr" : "ip", host);
	char pattern[PATTERN_SIZE];
	if (pattern_parse(host, pattern, &(struct error){ 0 }) < 0)
		return NULL;
	return json_pack("{ss}", *pattern == '*' ? "wildcard_domain" : "domain", pattern);
}

/* After an address, a first segment of only digits is the length of a range, and no path. */
static const char *find_path(const char *text)
{
	const char *slash = text + strcspn(text, "/");
	if (!*slash || text + strspn(text, DIGITS ".") != slash)
		return slash;
	const char *after_digits = slash + 1 + strspn(slash + 1, DIGITS);
	if (*after_digits && !strchr(":/", *after_digits))
		return slash;
	return after_digits + strcspn(after_digits, "/");
}

static json_t *parse_destination(const char *text)
{
	const char *path = find_path(text);
	auto_free char *authority = xformat("%.*s", (int)(path - text), text);
	char *rest = authority;
	json_auto_t *selector = selector_of_host(strsep(&rest, ":"));
	json_auto_t *ports = rest ? parse_ports(rest) : NULL;
	if (!selector || (rest && !ports))
		return NULL;
	json_object_set(selector, "ports", ports);
	if (*path)
		json_object_set_new(selector, "paths", json_pack("[o]", json_text(path)));
	return json_incref(selector);
}

/* Consumes `text`. Returns NULL if it is no list of methods. */
static json_t *parse_methods(char *text)
{
	json_auto_t *methods = json_array();
	while (text) {
		char *method = strsep(&text, "," BLANKS);
		for (char *at = method; *at; at++)
			*at = (char)toupper((unsigned char)*at);
		if (*method && !method_is_valid(method))
			return NULL;
		if (*method)
			json_array_append_new(methods, json_string(method));
	}
	return json_incref(methods);
}

json_t *selector_from_text(const char *text, struct error *err)
{
	auto_free char *copy = xstrdup(text);
	char *end = copy + strlen(copy);
	while (end > copy && strchr(BLANKS, end[-1]))
		*--end = 0;
	char *last_word = end;
	while (last_word > copy && !strchr(BLANKS, last_word[-1]))
		last_word--;

	json_auto_t *selector = parse_destination(last_word);
	*last_word = 0;
	json_auto_t *methods = parse_methods(copy);
	if (!selector || !methods) {
		error_set(err, ERR_INVALID,
			  "'%s' is not a host such as api.example.com, *.example.com:22, "
			  "192.0.2.0/24 or 'GET,HEAD api.example.com/docs'",
			  text);
		return NULL;
	}
	if (json_array_size(methods))
		json_object_set(selector, "methods", methods);
	return json_incref(selector);
}

/* What was typed may hold a password, so the error does not repeat it. */
json_t *git_selector_from_text(const char *text, struct error *err)
{
	auto_free char *repository = xstrdup(text_after(text, "https://") ?: text);
	char *access = strchr(repository, '/');
	if (access)
		strsep(&access, ":");
	char *branches = access;
	strsep(&branches, "=");
	bool has_login = memchr(repository, '@', strcspn(repository, "/"));
	if (!strchr(repository, '/') || has_login || (access && !text_equal(access, "write"))) {
		error_set(err, ERR_INVALID,
			  "--allow-git takes HOST/PATH, with :write or :write=BRANCH,... to push");
		return NULL;
	}
	json_t *selector = json_pack("{so sb}", "git", json_text(repository), "write", !!access);
	if (branches)
		json_object_set_new(selector, "branches", json_array());
	while (branches)
		json_array_append_new(json_object_get(selector, "branches"),
				      json_text(strsep(&branches, ",")));
	return selector;
}

json_t *neighbour_selector_from_text(const char *text, struct error *err)
{
	auto_free char *sandbox = xstrdup(text);
	char *colon = strrchr(sandbox, ':');
	json_t *ports = colon && colon != sandbox ? parse_ports(colon + 1) : NULL;
	if (!ports) {
		error_set(err, ERR_INVALID,
			  "--allow-sandbox takes a sandbox and its ports, as in db:5432");
		return NULL;
	}
	*colon = 0;
	return json_pack("{so so}", "sandbox", json_text(sandbox), "ports", ports);
}

static void add_list(const char *before, const json_t *list, struct buffer *text)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		buffer_add_text(text, i ? "," : before);
		if (json_is_string(item))
			buffer_add_text(text, json_string_value(item));
		else
			buffer_printf(text, "%lld", json_integer_value(item));
	}
}

static void add_host(const json_t *selector, struct buffer *text)
{
	const char *sandbox = json_get_text(selector, "sandbox");
	if (sandbox)
		buffer_printf(text, "%s" NEIGHBOUR_DOMAIN,
			      json_get_text(selector, "name") ?: sandbox);
	static const char *const keys[] = { "domain", "wildcard_domain", "ip", "cidr", "git" };
	FOREACH(key, keys) {
		const char *host = json_get_text(selector, *key);
		char pattern[PATTERN_SIZE];
		if (host && pattern_parse(host, pattern, &(struct error){ 0 }) == 0)
			buffer_add_text(text, pattern);
		else if (host)
			buffer_add_text(text, host);
	}
}

void selector_to_text(const json_t *selector, struct buffer *text)
{
	const json_t *methods = json_object_get(selector, "methods");
	add_list("", methods, text);
	if (json_array_size(methods))
		buffer_add_text(text, " ");
	add_host(selector, text);
	if (json_get_int(selector, "port"))
		buffer_printf(text, ":%lld", (long long)json_get_int(selector, "port"));
	add_list(":", json_object_get(selector, "ports"), text);
	add_list("", json_object_get(selector, "paths"), text);
	if (json_get_bool(selector, "write"))
		buffer_add_text(text, ":write");
	add_list("=", json_object_get(selector, "branches"), text);
}

void selectors_to_text(const json_t *list, struct buffer *text)
{
	if (!json_array_size(list))
		buffer_add_text(text, "nothing");
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		buffer_add_text(text, i ? ", '" : "'");
		if (json_is_string(item))
			buffer_add_text(text, json_string_value(item));
		else
			selector_to_text(item, text);
		buffer_add_text(text, "'");
	}
}
