#include "policy/selector.h"

#include "base/alloc.h"
#include "base/text.h"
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

static int read_target(const char *key, const char *text, struct selector *selector,
		       struct error *err)
{
	if (!strstr(key, "domain")) {
		selector->label = xformat("%s %s", key, text);
		if (range_parse(text, &selector->range) &&
		    text_equal(key, "ip") == !strchr(text, '/'))
			return 0;
		return error_set(err, ERR_INVALID, "'%.100s' is no %s", text, key);
	}
	char pattern[PATTERN_SIZE];
	if (pattern_parse(text, pattern, err) < 0)
		return -1;
	if (text_equal(key, "domain") == (*pattern == '*'))
		return error_set(err, ERR_INVALID,
				 "a wildcard_domain starts with *. and a domain does not");
	selector->label = xformat("%s %s", key, pattern);
	selector->pattern = selector->label + strlen(key) + 1;
	return 0;
}

static int read_selector(const json_t *object, struct selector *selector, struct error *err)
{
	static const char *const keys[] = { "domain", "wildcard_domain", "ip", "cidr" };
	if (read_ports(object, selector, err) < 0)
		return -1;

	const char *kind = NULL, *text = NULL;
	size_t kinds = 0;
	FOREACH(key, keys) {
		if (json_object_get(object, *key)) {
			kind = *key;
			text = json_get_text(object, kind);
			kinds++;
		}
	}
	if (kinds != 1 || !text)
		return error_set(err, ERR_WRONG_SHAPE,
				 "a selector has one string: domain, wildcard_domain, ip or cidr");
	return read_target(kind, text, selector, err);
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
	FOREACH_SELECTOR(selector, list) {
		free(selector->label);
		free(selector->ports);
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
