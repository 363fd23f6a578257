#include "policy/selector.h"

#include "base/alloc.h"
#include "base/file.h"
#include "policy/schemas.h"

static bool is_label_byte(char byte)
{
	return (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '-' ||
	       byte == '_';
}

bool name_normalise(struct bytes text, char name[static NAME_SIZE])
{
	size_t length = text.len - (text.len && text.at[text.len - 1] == '.');
	if (!length || length >= NAME_SIZE || memchr(text.at, 0, length))
		return false;
	memcpy(name, text.at, length);
	name[length] = 0;
	text_make_lower(name);

	for (const char *label = name, *end;; label = end + 1) {
		for (end = label; is_label_byte(*end);)
			end++;
		if (end == label || end - label > 63 || *label == '-' || end[-1] == '-')
			return false;
		if (*end != '.') /* no top-level domain starts with a digit */
			return !*end && label != name && !strchr(DIGITS, *label);
	}
}

bool host_is_normalised(const char *host)
{
	if (address_parse(host, &(uint32_t){ 0 }))
		return true;
	char name[NAME_SIZE];
	return name_normalise(bytes_of_text(host), name) && text_equal(name, host);
}

int pattern_parse(const char *text, char pattern[static PATTERN_SIZE], struct error *err)
{
	struct bytes rest = bytes_of_text(text + strspn(text, " \t"));
	while (rest.len && strchr(" \t.", rest.at[rest.len - 1]))
		rest.len--;
	size_t star =
		text_after((const char *)rest.at, "*.") && bytes_split(&rest, 2, NULL) ? 2 : 0;
	text_format(pattern, PATTERN_SIZE, "*.");
	if (name_normalise(rest, pattern + star))
		return 0;
	return error_set(err, ERR_INVALID,
			 "'%.100s' is not a host name such as api.example.com or *.example.com",
			 text);
}

bool pattern_matches(const char *pattern, const char *name)
{
	if (*pattern != '*')
		return text_equal(pattern, name);
	size_t suffix = strlen(pattern + 1), length = strlen(name);
	return length > suffix && text_equal(pattern + 1, name + length - suffix);
}

int port_parse(const json_t *value, uint16_t *port, struct error *err)
{
	if (json_integer_value(value) < 1 || json_integer_value(value) > UINT16_MAX)
		return error_set(err, ERR_INVALID, "a port is a number from 1 to 65535");
	*port = (uint16_t)json_integer_value(value);
	return 0;
}

bool patterns_overlap(const char *one, const char *other)
{
	return pattern_matches(one, other) || pattern_matches(other, one);
}

bool neighbour_name_of(const char *label, char name[static NAME_SIZE])
{
	return name_normalise(bytes_of_text(path_of("%s" NEIGHBOUR_DOMAIN, label).text), name);
}

bool name_is_neighbours(const char *name)
{
	return pattern_matches("*" NEIGHBOUR_DOMAIN, name);
}

/* SPACE gives an exemption a single `port`. */
static int read_ports(const json_t *object, struct selector *selector, struct error *err)
{
	const json_t *one = json_object_get(object, "port"),
		     *many = json_object_get(object, "ports");
	one = json_is_integer(one) ? one : NULL;
	many = json_is_array(many) ? many : NULL;
	size_t count = many ? json_array_size(many) : one != NULL;
	if (many && (one || !count || count > SELECTOR_PORTS_MAX))
		return error_set(err, ERR_INVALID, "give either a port, or 1 to %d ports",
				 SELECTOR_PORTS_MAX);
	selector->ports = count ? xzalloc(count * sizeof(*selector->ports)) : NULL;
	for (size_t i = 0; i < count; i++)
		if (port_parse(many ? json_array_get(many, i) : one, &selector->ports[i], err) < 0)
			return -1;
	selector->port_count = count;
	return 0;
}

static int read_range(const char *key, const char *text, struct selector *selector,
		      struct error *err)
{
	if (!range_parse(text, &selector->range) || text_equal(key, "ip") != !strchr(text, '/'))
		return error_set(err, ERR_INVALID, "'%.100s' is no %s", text, key);
	return 0;
}

static int read_name(const char *key, const char *text, struct selector *selector,
		     struct error *err)
{
	char pattern[PATTERN_SIZE];
	if (pattern_parse(text, pattern, err) < 0)
		return -1;
	if (text_equal(key, "wildcard_domain") != (*pattern == '*'))
		return error_set(err, ERR_INVALID,
				 "a wildcard_domain starts with *. and a %s does not", key);
	selector->pattern = xstrdup(pattern);
	return 0;
}

static int read_port_suffix(const char *text, struct selector *selector, struct error *err)
{
	uint64_t port;
	if (selector->port_count || !text_to_u64(text, &port) || !port || port > UINT16_MAX)
		return error_set(err, ERR_INVALID, "give one port after the host, or else ports");
	selector->ports = xzalloc(sizeof(*selector->ports));
	selector->ports[selector->port_count++] = (uint16_t)port;
	return 0;
}

/* The text is HOST[:PORT]/PATH. */
static int read_git(const json_t *object, const char *text, struct selector *selector,
		    struct error *err)
{
	size_t authority_length = strcspn(text, "/");
	if (git_rule_parse(text + authority_length, object, &selector->git, err) < 0)
		return -1;
	auto_free char *authority = xformat("%.*s", (int)authority_length, text);
	char *port = authority;
	const char *host = strsep(&port, ":");
	if (port && read_port_suffix(port, selector, err) < 0)
		return -1;
	if (!address_parse(host, &(uint32_t){ 0 }))
		return read_name("git host", host, selector, err);
	if (!selector->port_count)
		return error_set(err, ERR_INVALID, "a git host that is an address needs its port");
	return read_range("ip", host, selector, err);
}

/* A sandbox that is given by name has no id yet. The server adds that before it stores the rule. */
static int read_sandbox(const json_t *object, struct selector *selector, struct error *err)
{
	const char *sandbox = json_get_text(object, "sandbox");
	const char *label = json_get_text(object, "name") ?: sandbox;
	char name[NAME_SIZE];
	if (!neighbour_name_of(label, name))
		return error_set(err, ERR_INVALID,
				 "'%.100s" NEIGHBOUR_DOMAIN
				 "' is no host name; give another in name",
				 label);
	if (!selector->port_count || !request_filter_is_empty(&selector->filter))
		return error_set(err, ERR_INVALID,
				 "a sandbox needs ports, and has no methods or paths");
	selector->pattern = xstrdup(name);
	selector->sandbox = xstrdup(sandbox);
	return 0;
}

static int read_target(const json_t *object, const char *key, struct selector *selector,
		       struct error *err)
{
	const char *text = json_get_text(object, key);
	bool is_git = text_equal(key, "git");
	bool has_git_options = json_is_boolean(json_object_get(object, "write")) ||
			       json_is_array(json_object_get(object, "branches"));
	if (has_git_options && !is_git)
		return error_set(err, ERR_INVALID, "write and branches go with git");
	if (json_get_text(object, "name") && !text_equal(key, "sandbox"))
		return error_set(err, ERR_INVALID, "name goes with sandbox");
	if (is_git && !request_filter_is_empty(&selector->filter))
		return error_set(err, ERR_INVALID, "methods and paths do not go with git");
	if (is_git)
		return read_git(object, text, selector, err);
	if (text_equal(key, "sandbox"))
		return read_sandbox(object, selector, err);
	if (strstr(key, "domain"))
		return read_name(key, text, selector, err);
	return read_range(key, text, selector, err);
}

static void add_list(const char *before, const struct strings *list, struct buffer *label)
{
	for (size_t i = 0; i < list->count; i++)
		buffer_printf(label, "%s%s", i ? "," : before, list->items[i]);
}

static char *label_of(const char *key, const char *text, const struct selector *selector)
{
	scoped(buffer) label = { 0 };
	bool is_normalised = strstr(key, "domain");
	buffer_printf(&label, "%s %s", key, is_normalised ? selector->pattern : text);
	add_list(" ", &selector->filter.methods, &label);
	add_list(" ", &selector->filter.paths, &label);
	if (selector->git.may_write)
		buffer_add_text(&label, ":write");
	add_list("=", &selector->git.branches, &label);
	return xformat("%.*s", LABEL_SIZE - 1, buffer_text(&label));
}

/* Returns the one key that says what the selector is about, or NULL. */
static const char *kind_of(const json_t *object)
{
	static const char *const keys[] = { "domain", "wildcard_domain", "ip", "cidr",
					    "git",    "sandbox" };
	const char *kind = NULL;
	FOREACH(key, keys) {
		if (!json_object_get(object, *key))
			continue;
		if (kind || !json_get_text(object, *key))
			return NULL;
		kind = *key;
	}
	return kind;
}

static int read_selector(const json_t *object, struct selector *selector, struct error *err)
{
	if (read_ports(object, selector, err) < 0)
		return -1;
	const char *kind = kind_of(object);
	if (!kind)
		return error_set(err, ERR_WRONG_SHAPE,
				 "a selector has one string: domain, wildcard_domain, ip, cidr, "
				 "git or sandbox");
	if (request_filter_parse(object, &selector->filter, err) < 0)
		return -1;
	if (read_target(object, kind, selector, err) < 0)
		return -1;
	selector->is_narrow = selector->git.path || !request_filter_is_empty(&selector->filter);
	selector->label = label_of(kind, json_get_text(object, kind), selector);
	return 0;
}

int selectors_add(struct selectors *list, const json_t *object, const char *key, struct error *err)
{
	const json_t *array = json_object_get(object, key);
	size_t count = json_array_size(array);

	if (count)
		list->items = xrealloc(list->items, (list->count + count) * sizeof(*list->items));
	for (size_t i = 0; i < count; i++) {
		struct selector *selector = &list->items[list->count++];
		*selector = (struct selector){ 0 };
		if (read_selector(json_array_get(array, i), selector, err) < 0)
			return error_wrap(err, "%s[%zu]", key, i);
	}
	return 0;
}

void selectors_clear(struct selectors *list)
{
	for (size_t i = 0; i < list->count; i++) {
		struct selector *selector = &list->items[i];
		free(selector->label);
		free(selector->pattern);
		free(selector->sandbox);
		free(selector->ports);
		request_filter_clear(&selector->filter);
		git_rule_clear(&selector->git);
	}
	free(list->items);
	*list = (struct selectors){ 0 };
}

bool selector_lists_port(const struct selector *selector, uint16_t port)
{
	for (size_t i = 0; i < selector->port_count; i++)
		if (selector->ports[i] == port)
			return true;
	return false;
}

static bool ports_overlap(const struct selector *one, const struct selector *other)
{
	for (size_t i = 0; i < one->port_count; i++)
		if (selector_lists_port(other, one->ports[i]))
			return true;
	return !one->port_count || !other->port_count;
}

/* Whether a name leads to an address is known only when it is dialled. */
bool selectors_overlap(const struct selector *one, const struct selector *other)
{
	if (!one->pattern != !other->pattern || !ports_overlap(one, other))
		return false;
	if (one->pattern)
		return patterns_overlap(one->pattern, other->pattern);
	return one->range.first <= other->range.last && other->range.first <= one->range.last;
}
