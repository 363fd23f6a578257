#include "policy/path.h"

#include "base/alloc.h"
#include "base/text.h"

#define ESCAPE_LENGTH 3

/* Returns the byte that `at` is an escape of, or -1. */
static int escaped_byte(const char *at)
{
	if (at[0] != '%' || !at[1])
		return -1;
	const char digits[] = { at[1], at[2], 0 };
	if (!text_made_of(digits, LOWER_HEX "ABCDEF", 2, 2))
		return -1;
	return (int)strtol(digits, NULL, 16);
}

/* What is no escape, or one of NUL, stays as it is. The caller frees the result. */
static char *decode(const char *text, size_t length)
{
	char *decoded = xzalloc(length + 1);
	char *out = decoded;
	for (const char *end = text + length; text < end; out++) {
		int byte = end - text >= ESCAPE_LENGTH ? escaped_byte(text) : -1;
		*out = (char)(byte > 0 ? byte : *text);
		text += byte > 0 ? ESCAPE_LENGTH : 1;
	}
	return decoded;
}

static bool escape_is_plain(const char *escape, bool in_npm_scope)
{
	int byte = escaped_byte(escape);
	if (byte == '/')
		return in_npm_scope && escape[3] && strchr(LETTERS DIGITS, escape[3]);
	return byte >= ' ' && byte != 0x7f && !strchr(".\\%;", byte);
}

/* Unicode's normal forms, or Windows' code pages, turn these into dots or slashes. */
static bool has_lookalike(const char *decoded)
{
	static const char *const starts[] = {
		"\u00a5", "\u2024", "\u2025", "\u2026", "\u2044", "\u20a9",
		"\u2100", "\u2101", "\u2105", "\u2106", "\u2215", "\u2216",
		"\u29f5", "\u29f8", "\u29f9", "\xef", /* U+F000 to U+FFFF, which have the
							 compatibility and full-width forms */
	};
	FOREACH(start, starts)
		if (strstr(decoded, *start))
			return true;
	return false;
}

/* Windows drops the blanks at the end of a name, so ".. " climbs too. */
static bool decodes_plainly(const char *segment, size_t length)
{
	auto_free char *decoded = decode(segment, length);
	if (strspn(decoded, ". ") == strcspn(decoded, ";?#"))
		return false;
	return text_is_utf8(decoded) && !has_lookalike(decoded);
}

static bool segment_is_plain(const char *segment, size_t length)
{
	if (strspn(segment, ".") == strcspn(segment, "/?;"))
		return false;
	bool has_escape = false;
	for (const char *at = segment; at < segment + length; at++) {
		if (*at == '\\' || *at == '#' || (uint8_t)*at <= ' ' || (uint8_t)*at > '~')
			return false;
		if (*at == '%' && !escape_is_plain(at, *segment == '@'))
			return false;
		has_escape |= *at == '%';
	}
	return !has_escape || decodes_plainly(segment, length);
}

bool path_is_plain(const char *target)
{
	if (*target != '/')
		return false;
	while (*target == '/') {
		const char *segment = target + 1;
		size_t length = strcspn(segment, "/?");
		target = segment + length;
		bool is_final_slash = !length && *target != '/';
		if (!is_final_slash && !segment_is_plain(segment, length))
			return false;
	}
	return !*target || *target == '?';
}

bool path_prefix_is_valid(const char *prefix)
{
	if (*prefix != '/' || strlen(prefix) > PATH_PREFIX_MAX || strchr(prefix, '?'))
		return false;
	return path_is_plain(prefix);
}

bool path_is_under(const char *target, const char *prefix)
{
	size_t length = strlen(prefix);
	if (strncmp(target, prefix, length) != 0)
		return false;
	return prefix[length - 1] == '/' || !target[length] || strchr("/?", target[length]);
}

/* Takes the next segment of a decoded path, less what some servers ignore: its parameters, and the
 * dots and blanks at its end. */
static const char *next_name(char **rest)
{
	char *name = strsep(rest, "/");
	if (!name)
		return "";
	size_t length = strcspn(name, ";?#");
	while (length && strchr(". ", name[length - 1]))
		length--;
	name[length] = 0;
	return name;
}

static bool is_ascii(const char *text)
{
	for (; *text; text++)
		if ((uint8_t)*text > 0x7f)
			return false;
	return true;
}

/* Beyond ASCII, servers fold case and normalise in too many ways to compare names at all. */
bool path_may_be_under(const char *target, const char *prefix)
{
	auto_free char *path = decode(target + 1, strcspn(target + 1, "?"));
	auto_free char *wanted = decode(prefix + 1, strlen(prefix + 1));
	char *rest_of_path = path;
	for (char *rest_wanted = wanted; rest_wanted && *rest_wanted;) {
		const char *name = next_name(&rest_of_path);
		const char *wanted_name = next_name(&rest_wanted);
		if (is_ascii(name) && strcasecmp(name, wanted_name) != 0)
			return false;
	}
	return true;
}

static void keep_letters(char *text)
{
	char *out = text;
	for (const char *at = text; *at; at++)
		if (strchr(LETTERS, *at))
			*out++ = *at;
	*out = 0;
	text_make_lower(text);
}

bool query_has_parameter(const char *target, parameter_test *fits)
{
	for (const char *at = strchr(target, '?'); at && *at;) {
		const char *pair = at + 1;
		at = pair + strcspn(pair, "&;");
		const char *name_end = pair + strcspn(pair, "=&;");
		const char *value_start = name_end + (*name_end == '=');
		auto_free char *name = decode(pair, (size_t)(name_end - pair));
		auto_free char *value = decode(value_start, (size_t)(at - value_start));
		keep_letters(name);
		if (fits(name, value))
			return true;
	}
	return false;
}
