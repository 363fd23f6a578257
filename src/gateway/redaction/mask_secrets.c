/* Decides which forms of a credential are masked, and remembers the hosts that got one. */
#include "base/alloc.h"
#include "base/encoding.h"
#include "base/text.h"
#include "gateway/redaction/mask.h"
#include "gateway/redaction/secret_search.h"
#include "http/url.h"
#include "policy/selector.h"

#define PATTERNS_MAX 1024
/* Anything shorter, such as "true" or "en-US", would be overwritten in innocent replies. */
#define SHORTEST_HEADER_VALUE 6
#define SHORTEST_PART 8

/* Only a caller's policies add to these, never a guest. The newest is last. */
static struct strings patterns;

static void remember_hosts(const char *pattern)
{
	if (strings_contain(&patterns, pattern))
		return;
	if (patterns.count == PATTERNS_MAX) {
		free(patterns.items[0]);
		memmove((void *)patterns.items, (void *)(patterns.items + 1),
			patterns.count * sizeof(*patterns.items)); /* with the closing NULL */
		patterns.count--;
	}
	strings_add(&patterns, "%s", pattern);
}

/* A JSON string's text, with or without the escape that some writers give to a slash. */
static void remember_as_json(const char *value, bool escapes_slash)
{
	scoped(buffer) escaped = { 0 };
	for (; *value; value++) {
		if (*value == '"' || *value == '\\' || (*value == '/' && escapes_slash))
			buffer_add_text(&escaped, "\\");
		buffer_add(&escaped, bytes_of(value, 1));
	}
	secret_search_add(buffer_text(&escaped));
}

/* An echo usually stands in JSON or in a URL. Most values look the same there, at no cost. */
static void remember_forms(const char *value)
{
	secret_search_add(value);
	remember_as_json(value, false);
	remember_as_json(value, true);
	scoped(buffer) in_url = { 0 };
	url_encode(value, &in_url);
	secret_search_add(buffer_text(&in_url));
}

static void remember_part(const char *part)
{
	size_t length = strlen(part);
	if (length >= SHORTEST_PART &&
	    secret_search_possible_suffix(bytes_of(part, length)) == length)
		remember_forms(part);
}

/* A value may be a whole header, such as "Bearer ...", of which a server echoes the last word. */
void mask_remember(const char *hosts, const char *value)
{
	const char *space = strrchr(value, ' ');
	remember_hosts(hosts);
	remember_forms(value);
	if (space)
		remember_part(space + 1);
}

/* The value can stand at any of three alignments in an encoded text. For each, this remembers the
 * digits that depend on the value alone. */
void mask_remember_base64(const char *value)
{
	for (size_t shift = 0; shift < 3; shift++) {
		scoped(buffer) plain = { 0 }, encoded = { 0 };
		buffer_printf(&plain, "%.*s%s", (int)shift, "..", value);
		base64_encode(buffer_bytes(&plain), &encoded);
		size_t first_digit = (shift * 8 + 5) / 6;
		size_t end_digit = plain.len * 8 / 6;
		encoded.at[end_digit] = 0;
		secret_search_add(buffer_text(&encoded) + first_digit);
	}
}

/* Drops the `unwanted` characters from both ends, in place. */
static char *trim(char *text, const char *unwanted)
{
	text += strspn(text, unwanted);
	size_t length = strlen(text);
	while (length && strchr(unwanted, text[length - 1]))
		length--;
	text[length] = 0;
	return text;
}

static void remember_cookies(char *cookies)
{
	while (cookies) {
		char *cookie = strsep(&cookies, ";");
		char *equals = strchr(cookie, '=');
		remember_part(trim(equals ? equals + 1 : cookie, " \""));
	}
}

/* Some hosts take their key as the password, and others as the user with no real password. */
static void remember_login(const char *base64)
{
	scoped(buffer) login = { 0 };
	if (!base64_decode(bytes_of_text(base64), &login) || !login.len)
		return;
	char *password = (char *)login.at;
	const char *user = strsep(&password, ":");
	bool has_password = password && strlen(password) >= SHORTEST_PART;
	remember_part(has_password ? password : user);
}

void mask_remember_header(const char *hosts, const char *name, const char *value)
{
	auto_free char *copy = xstrdup(value);
	char *text = trim(copy, " ");
	if (strlen(text) < SHORTEST_HEADER_VALUE)
		return;
	mask_remember(hosts, text);
	if (strcasecmp(name, "Cookie") == 0)
		remember_cookies(text);
	else if (strncasecmp(text, "Basic ", strlen("Basic ")) == 0)
		remember_login(text + strlen("Basic "));
}

bool mask_knows_host(const char *host)
{
	for (size_t i = 0; i < patterns.count; i++)
		if (pattern_matches(patterns.items[i], host))
			return true;
	return false;
}
