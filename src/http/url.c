#include "http/url.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"

bool url_decode(struct bytes text, struct buffer *out)
{
	for (struct bytes plain, escape; bytes_split_at(&text, "%", &plain);) {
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

int query_get(const char *query, const char *name, struct buffer *value, struct error *err)
{
	for (const char *at = query; *at; at += *at == '&') {
		struct bytes pair = bytes_of(at, strcspn(at, "&")), key;
		at += pair.len;
		if (!bytes_split_at(&pair, "=", &key))
			bytes_split(&pair, pair.len, &key);
		if (!bytes_equal(key, bytes_of_text(name)))
			continue;
		auto_free char *spaced = xformat("%.*s", (int)pair.len, pair.at);
		for (char *plus = spaced; (plus = strchr(plus, '+'));)
			*plus = ' '; /* as forms and most libraries write it */
		if (url_decode(bytes_of_text(spaced), value))
			return 1;
		return error_field(err, name, "%s is badly encoded", name);
	}
	return 0;
}

int query_get_bool(const char *query, const char *name, bool *value, struct error *err)
{
	scoped(buffer) text = { 0 };
	if (query_get(query, name, &text, err) < 0)
		return -1;
	if (text.len && !text_among(buffer_text(&text), STRINGS("true", "false")))
		return error_field(err, name, "%s must be true or false", name);
	*value = text.len ? text_equal(buffer_text(&text), "true") : *value;
	return 0;
}
