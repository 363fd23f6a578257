#include "gateway/mask.h"

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/text.h"
#include "gateway/secret_search.h"
#include "policy/selector.h"

#define PATTERNS_MAX 1024
/* Anything shorter, such as "true" or "en-US", would be overwritten in innocent replies. */
#define SHORTEST_HEADER_VALUE 6
#define SHORTEST_PART 8
#define USUAL_HOLD 256

/* Only a caller's policies add to these, never a guest. The newest is last. */
static struct strings patterns;

static void remember_hosts(const char *pattern)
{
	if (strings_contain(&patterns, pattern))
		return;
	if (patterns.count == PATTERNS_MAX) {
		free(patterns.items[0]);
		memmove((void *)patterns.items, (void *)(patterns.items + 1),
			patterns.count-- * sizeof(*patterns.items));
	}
	strings_add(&patterns, "%s", pattern);
}

static void remember_part(const char *part)
{
	size_t length = strlen(part);
	if (length >= SHORTEST_PART &&
	    secret_search_possible_suffix(bytes_of(part, length)) == length)
		secret_search_add(part);
}

/* A value may be a whole header, such as "Bearer ...", of which a server echoes the last word. */
void mask_remember(const char *hosts, const char *value)
{
	const char *space = strrchr(value, ' ');
	remember_hosts(hosts);
	secret_search_add(value);
	if (space)
		remember_part(space + 1);
}

/* For each of the three alignments, the digits that depend on the value alone. */
void mask_remember_base64(const char *value)
{
	for (size_t shift = 0; shift < 3; shift++) {
		scoped(buffer) plain = { 0 }, encoded = { 0 };
		buffer_printf(&plain, "%.*s%s", (int)shift, "..", value);
		base64_encode(buffer_bytes(&plain), &encoded);
		encoded.at[plain.len * 8 / 6] = 0;
		secret_search_add(buffer_text(&encoded) + (shift * 8 + 5) / 6);
	}
}

/* Cuts the text short in place. */
static char *trim(char *text, const char *unwanted)
{
	text += strspn(text, unwanted);
	for (size_t length = strlen(text); length && strchr(unwanted, text[length - 1]); length--)
		text[length - 1] = 0;
	return text;
}

static void remember_cookies(char *cookies)
{
	for (char *cookie; (cookie = strsep(&cookies, ";"));) {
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
	remember_part(password && strlen(password) >= SHORTEST_PART ? password : user);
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

/* The bound is rounded up, so that it does not tell a secret's length either. */
static size_t length_to_hold(struct bytes text)
{
	size_t most = USUAL_HOLD;
	while (most < secret_search_longest())
		most *= 2;
	bytes_split(&text, text.len - lesser(text.len, most), NULL);
	return secret_search_possible_suffix(text);
}

struct search {
	struct mask *mask;
	struct bytes text;
	size_t passed, masked_until;
};

/* Secrets are looked for in the original and overwritten in a copy, because they may overlap. */
static void overwrite(void *context, size_t start, size_t length)
{
	struct search *search = context;
	struct mask *mask = search->mask;
	if (!mask->out.len)
		buffer_add(&mask->out, search->text);
	memset(mask->out.at + start, '*', length);
	mask->has_found = true;
	if (start < search->passed) /* later ones are found again */
		search->masked_until = greater(search->masked_until, start + length);
}

struct bytes mask_feed(struct mask *mask, struct bytes in, enum mask_outlook outlook)
{
	struct bytes text = in;
	mask->out.len = mask->joined.len = 0;
	if (mask->held.len) {
		buffer_add(&mask->joined, buffer_bytes(&mask->held));
		buffer_add(&mask->joined, in);
		text = buffer_bytes(&mask->joined);
	}
	size_t passed = outlook == MASK_END ? text.len : text.len - length_to_hold(text);
	struct search search = { mask, text, passed, mask->held_masked };
	if (mask->held_masked)
		overwrite(&search, 0, mask->held_masked);
	secret_search_find(text, overwrite, &search);

	mask->held.len = 0;
	buffer_add(&mask->held, bytes_of(text.at + passed, text.len - passed));
	mask->held_masked = search.masked_until > passed ? search.masked_until - passed : 0;
	return bytes_of(mask->out.len ? mask->out.at : text.at, passed);
}

void mask_clear(struct mask *mask)
{
	buffer_clear(&mask->held);
	buffer_clear(&mask->joined);
	buffer_clear(&mask->out);
}
