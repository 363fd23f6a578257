#include "api/router.h"

#include "base/id.h"
#include "base/text.h"
#include "http/url.h"

#define NAME_LENGTH_MAX 128

enum variable { VARIABLE_ABSENT, VARIABLE_MALFORMED, VARIABLE_GOOD };

static bool is_id(const char *text, const char *prefix)
{
	if (text_equal(prefix, "_"))
		return id_valid(strchr(text, '_'), prefix);
	return id_valid(text, prefix);
}

static enum variable read_encoded(const char **path, const char *ends, struct buffer *value)
{
	struct bytes text = bytes_of(*path, strcspn(*path, ends));
	*path += text.len;
	return text.len && url_decode(text, value) ? VARIABLE_GOOD : VARIABLE_ABSENT;
}

/* `kind` is the text between the braces. */
static enum variable read_variable(const char *kind, const char **path, struct buffer *value)
{
	if (text_equal(kind, "*"))
		return read_encoded(path, "/", value);
	if (text_equal(kind, "+"))
		return read_encoded(path, "", value);
	size_t length = strcspn(*path, "/:");
	if (!length)
		return VARIABLE_ABSENT;
	buffer_add(value, bytes_of(*path, length));
	*path += length;
	if (length > NAME_LENGTH_MAX || (*kind && !is_id(buffer_text(value), kind)))
		return VARIABLE_MALFORMED;
	return VARIABLE_GOOD;
}

/* Returns MISS_WRONG_METHOD if the path matches, since only the method can then be wrong. */
static enum route_miss match_path(struct router *router, const char *pattern)
{
	enum route_miss outcome = MISS_WRONG_METHOD;
	const char *path = router->path;
	size_t count = 0;
	bool is_action = false;
	FOREACH(param, router->params)
		buffer_drop(param, SIZE_MAX);
	while (*pattern) {
		if (*pattern == '*')
			return outcome;
		if (*pattern != '{') {
			if (*pattern != *path)
				return is_action ? MISS_UNKNOWN_ACTION : MISS_NO_ROUTE;
			is_action = is_action || *pattern == ':';
			pattern++;
			path++;
			continue;
		}
		char kind[8];
		text_print(kind, "%.*s", (int)strcspn(pattern + 1, "}"), pattern + 1);
		pattern += strlen(kind) + 2;
		enum variable variable = read_variable(kind, &path, &router->params[count++]);
		if (variable == VARIABLE_ABSENT)
			return MISS_NO_ROUTE;
		if (variable == VARIABLE_MALFORMED)
			outcome = MISS_MALFORMED_ID;
	}
	if (!*path)
		return outcome;
	return is_action || (count && *path == ':') ? MISS_UNKNOWN_ACTION : MISS_NO_ROUTE;
}

bool router_match(struct router *router, const char *method, const char *pattern)
{
	enum route_miss miss = match_path(router, pattern);
	if (miss == MISS_WRONG_METHOD) {
		if (text_among(method, STRINGS(router->method, "*")))
			return true;
		buffer_printf(&router->allowed, "%s%s", router->allowed.len ? ", " : "", method);
	}
	if (miss > router->miss)
		router->miss = miss;
	return false;
}

const char *router_param(const struct router *router, size_t index)
{
	return buffer_text(&router->params[index]);
}

void router_clear(struct router *router)
{
	FOREACH(param, router->params)
		buffer_clear(param);
	buffer_clear(&router->allowed);
}

void route_pattern_label(const char *pattern, struct buffer *label)
{
	for (const char *at = pattern; *at; at++) {
		buffer_add(label, strchr("{*+", *at) ? bytes_of_text("{}") : bytes_of(at, 1));
		if (*at == '{')
			at = strchr(at, '}');
	}
}
