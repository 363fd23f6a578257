#include "gateway/mask.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/text.h"

#define NEEDLES_MAX 256
#define SHORTEST_WORD 8

static struct needle {
	char *host, *value;
	struct needle *prev, *next;
} *needles; /* the most recently sent first */
static size_t needle_count;

static void remember(const char *host, const char *value)
{
	struct needle *needle = needles;
	while (needle && !(text_equal(needle->host, host) && text_equal(needle->value, value)))
		needle = needle->next;
	if (needle) {
		DL_DELETE(needles, needle);
	} else {
		needle = xzalloc(sizeof(*needle));
		*needle = (struct needle){ xstrdup(host), xstrdup(value) };
		needle_count++;
	}
	DL_PREPEND(needles, needle);
	if (needle_count > NEEDLES_MAX) {
		struct needle *oldest = needles->prev;
		DL_DELETE(needles, oldest);
		needle_count--;
		free(oldest->host);
		free(oldest->value);
		free(oldest);
	}
}

/* A value may be a whole header, such as "Bearer ...", of which a server echoes the last word. */
void mask_remember(const char *host, const char *value)
{
	const char *space = strrchr(value, ' ');
	if (*value)
		remember(host, value);
	if (space && strlen(space + 1) >= SHORTEST_WORD)
		remember(host, space + 1);
}

bool mask_knows_host(const char *host)
{
	struct needle *needle = needles;
	while (needle && !text_equal(needle->host, host))
		needle = needle->next;
	return needle;
}

/* The longest end of `text` that is a proper start of `value`. */
static size_t open_end(struct bytes text, struct bytes value)
{
	for (size_t n = lesser(text.len, value.len - 1); n; n--)
		if (text.at[text.len - n] == value.at[0] &&
		    memcmp(text.at + text.len - n, value.at, n) == 0)
			return n;
	return 0;
}

/* Secrets are looked for in the original and overwritten in a copy, because they may overlap. */
struct bytes mask_feed(struct mask *mask, struct bytes in, bool message_ends)
{
	scoped(buffer) joined = mask->held;
	mask->held = (struct buffer){ 0 };
	buffer_clear(&mask->out);
	struct bytes text = in;
	if (joined.len) {
		buffer_add(&joined, in);
		text = buffer_bytes(&joined);
		buffer_add(&mask->out, text);
		memset(mask->out.at, '*', mask->held_masked);
	}

	size_t keep = 0;
	for (const struct needle *needle = needles; needle && !message_ends; needle = needle->next)
		if (text_equal(needle->host, mask->host))
			keep = greater(keep, open_end(text, bytes_of_text(needle->value)));
	size_t passed = text.len - keep, masked_until = mask->held_masked;

	for (const struct needle *needle = needles; needle; needle = needle->next) {
		struct bytes value = bytes_of_text(needle->value), rest = text;
		for (size_t offset;
		     text_equal(needle->host, mask->host) && bytes_find(rest, value, &offset);) {
			size_t start = text.len - rest.len + offset;
			if (!mask->out.len)
				buffer_add(&mask->out, text);
			memset(mask->out.at + start, '*', value.len);
			if (start < passed) /* later ones are found again */
				masked_until = greater(masked_until, start + value.len);
			bytes_split(&rest, offset + 1, NULL);
		}
	}
	if (keep)
		buffer_add(&mask->held, bytes_of(text.at + passed, keep));
	mask->held_masked = masked_until > passed ? masked_until - passed : 0;
	return bytes_of(mask->out.len ? mask->out.at : text.at, passed);
}

void mask_clear(struct mask *mask)
{
	buffer_clear(&mask->held);
	buffer_clear(&mask->out);
}
