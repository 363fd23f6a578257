#include "gateway/mask.h"

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/text.h"
#include "policy/selector.h"

#define REMEMBERED_MAX 1024
#define SHORTEST_WORD 8
#define USUAL_BYTES LETTERS DIGITS "-_.~+/=:"

/* Only a caller's rotations and policies add to these, never a guest. The newest is last. */
static struct strings needles, patterns;
static size_t longest;
static bool has_unusual_bytes;

/* False if it was there already. */
static bool remember(struct strings *list, const char *text)
{
	if (!*text || strings_contain(list, text))
		return false;
	if (list->count == REMEMBERED_MAX) {
		free(list->items[0]);
		memmove((void *)list->items, (void *)(list->items + 1),
			list->count-- * sizeof(*list->items));
	}
	strings_add(list, "%s", text);
	return true;
}

static void add_needle(const char *value)
{
	if (!remember(&needles, value))
		return;
	longest = greater(longest, strlen(value));
	has_unusual_bytes = has_unusual_bytes || !text_made_of(value, USUAL_BYTES, 1, SIZE_MAX);
}

/* A value may be a whole header, such as "Bearer ...", of which a server echoes the last word. */
void mask_remember(const char *hosts, const char *value)
{
	const char *space = strrchr(value, ' ');
	remember(&patterns, hosts);
	add_needle(value);
	if (space && strlen(space + 1) >= SHORTEST_WORD)
		add_needle(space + 1);
}

/* For each of the three alignments, the digits that depend on the value alone. */
void mask_remember_base64(const char *value)
{
	for (size_t shift = 0; shift < 3; shift++) {
		scoped(buffer) plain = { 0 }, encoded = { 0 };
		buffer_printf(&plain, "%.*s%s", (int)shift, "..", value);
		base64_encode(buffer_bytes(&plain), &encoded);
		encoded.at[plain.len * 8 / 6] = 0;
		add_needle(buffer_text(&encoded) + (shift * 8 + 5) / 6);
	}
}

bool mask_knows_host(const char *host)
{
	for (size_t i = 0; i < patterns.count; i++)
		if (pattern_matches(patterns.items[i], host))
			return true;
	return false;
}

static bool could_be_in_secret(uint8_t byte)
{
	return byte >= ' ' && (has_unusual_bytes || strchr(USUAL_BYTES, byte));
}

static bool starts_secret(struct bytes end)
{
	for (size_t i = 0; i < needles.count; i++)
		if (strncmp(needles.items[i], (const char *)end.at, end.len) == 0 &&
		    needles.items[i][end.len])
			return true;
	return false;
}

static size_t length_to_hold(struct bytes text, enum mask_outlook outlook)
{
	size_t n = 0;
	while (outlook != MASK_END && n < text.len && n + 1 < longest &&
	       could_be_in_secret(text.at[text.len - n - 1]))
		n++;
	while (outlook == MASK_PAUSE && n && !starts_secret(bytes_of(text.at + text.len - n, n)))
		n--;
	return n;
}

/* Secrets are looked for in the original and overwritten in a copy, because they may overlap. */
static void overwrite(struct mask *mask, struct bytes text, size_t start, size_t length)
{
	if (!mask->out.len)
		buffer_add(&mask->out, text);
	memset(mask->out.at + start, '*', length);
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
	if (mask->held_masked)
		overwrite(mask, text, 0, mask->held_masked);

	size_t passed = text.len - length_to_hold(text, outlook), masked_until = mask->held_masked;
	for (size_t i = 0; i < needles.count; i++) {
		struct bytes value = bytes_of_text(needles.items[i]), rest = text;
		for (size_t offset; rest.len >= value.len && bytes_find(rest, value, &offset);
		     bytes_split(&rest, offset + 1, NULL)) {
			size_t start = text.len - rest.len + offset;
			overwrite(mask, text, start, value.len);
			if (start < passed) /* later ones are found again */
				masked_until = greater(masked_until, start + value.len);
		}
	}
	mask->held.len = 0;
	buffer_add(&mask->held, bytes_of(text.at + passed, text.len - passed));
	mask->held_masked = masked_until > passed ? masked_until - passed : 0;
	return bytes_of(mask->out.len ? mask->out.at : text.at, passed);
}

void mask_clear(struct mask *mask)
{
	buffer_clear(&mask->held);
	buffer_clear(&mask->joined);
	buffer_clear(&mask->out);
}
