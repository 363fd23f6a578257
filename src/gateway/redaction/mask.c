#include "gateway/redaction/mask.h"

#include <string.h>

#include "gateway/redaction/secret_search.h"

#define USUAL_HOLD 256

/* How many of the last bytes to hold back. The upper bound is rounded up, so that it does not
 * tell a secret's length. */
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
	size_t passed = text.len;
	if (outlook == MASK_MORE_FOLLOWS)
		passed -= length_to_hold(text);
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
