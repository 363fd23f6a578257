#include "http/url.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"

#define QUERY_PAIRS_MAX 80

bool url_decode(struct bytes text, struct buffer *out)
{
	struct bytes plain, escape;
	while (bytes_split_at(&text, "%", &plain)) {
		buffer_add(out, plain);
		if (!bytes_split(&text, 2, &escape))
			return false;
		char digits[] = { (char)escape.at[0], (char)escape.at[1], 0 };
		if (!text_made_of(digits, LOWER_HEX "ABCDEF", 2, 2) || text_equal(digits, "00"))
			return false;
		buffer_add_uint(out, 1, strtoul(digits, NULL, 16));
	}
	buffer_add(out, text);
	return true;
}

void url_encode(const char *text, struct buffer *out)
{
	for (; *text; text++) {
		if (strchr(LETTERS DIGITS "-._~", *text))
			buffer_add(out, bytes_of(text, 1));
		else
			buffer_printf(out, "%%%02X", (uint8_t)*text);
	}
}

bool query_next(const char **rest, struct query_pair *pair)
{
	*rest += strspn(*rest, "&");
	if (!**rest)
		return false;
	pair->value = bytes_of(*rest, strcspn(*rest, "&"));
	*rest += pair->value.len;
	if (!bytes_split_at(&pair->value, "=", &pair->name))
		bytes_split(&pair->value, pair->value.len, &pair->name);
	return true;
}

bool query_decode(struct bytes text, struct buffer *out)
{
	auto_free char *spaced = xformat("%.*s", (int)text.len, text.at);
	for (char *at = spaced; *at; at++)
		if (*at == '+') /* as forms and most libraries write a space */
			*at = ' ';
	return url_decode(bytes_of_text(spaced), out);
}

enum query_result query_get(const char *query, const char *name, struct buffer *value,
			    struct error *err)
{
	struct query_pair pair;
	while (query_next(&query, &pair)) {
		if (!bytes_equal(pair.name, bytes_of_text(name)))
			continue;
		if (!query_decode(pair.value, value))
			return error_field(err, name, "%s is badly encoded", name);
		return QUERY_FOUND;
	}
	return QUERY_ABSENT;
}

/* A `*` in the pattern stands for one or more further bytes. */
static bool name_matches(struct bytes name, struct bytes pattern)
{
	if (bytes_equal(name, pattern))
		return true;
	struct bytes prefix;
	if (!bytes_split_at(&pattern, "*", &prefix) || name.len <= prefix.len)
		return false;
	return bytes_equal(bytes_of(name.at, prefix.len), prefix);
}

static bool is_known(struct bytes name, const char *known)
{
	while (*known) {
		struct bytes pattern = bytes_of(known, strcspn(known, ", "));
		if (name_matches(name, pattern))
			return true;
		known += pattern.len;
		known += strspn(known, ", ");
	}
	return false;
}

static bool has_name(const char *query, struct bytes name)
{
	struct query_pair pair;
	while (query_next(&query, &pair))
		if (bytes_equal(pair.name, name))
			return true;
	return false;
}

int query_check_names(const char *query, const char *known, struct error *err)
{
	size_t count = 0;
	struct query_pair pair;
	while (query_next(&query, &pair)) {
		char name[64];
		text_print(name, "%.*s", (int)pair.name.len, pair.name.at);
		if (++count > QUERY_PAIRS_MAX)
			return error_set(err, ERR_INVALID, "a query may have %d parameters",
					 QUERY_PAIRS_MAX);
		if (!known || !is_known(pair.name, known))
			return error_field(err, name,
					   "unknown query parameter '%s'; this route takes %s",
					   name, known ? known : "none");
		if (has_name(query, pair.name))
			return error_field(err, name, "the query parameter '%s' is given twice",
					   name);
	}
	return 0;
}

int query_get_bool(const char *query, const char *name, bool *value, struct error *err)
{
	scoped(buffer) text = { 0 };
	if (query_get(query, name, &text, err) == QUERY_FAILED)
		return -1;
	if (!text.len)
		return 0;
	if (!text_among(buffer_text(&text), STRINGS("true", "false")))
		return error_field(err, name, "%s must be true or false", name);
	*value = text_equal(buffer_text(&text), "true");
	return 0;
}
