#include "control/history/masks.h"

#include "base/fiber.h"

#define OVERLAP_MIN 4

static void add_line(struct masks *masks, const char *line, size_t length)
{
	if (length < MASKED_LENGTH_MIN)
		return;
	size_t size = lesser(length, MASKED_FRAGMENT_MAX);
	for (size_t at = 0; at < length; at += size)
		strings_add(&masks->fragments, "%.*s", (int)size, line + lesser(at, length - size));
}

/* Each line counts by itself, because a terminal changes the ends of lines. */
static void add_value(struct masks *masks, const char *value)
{
	while (*value) {
		size_t length = strcspn(value, "\r\n");
		add_line(masks, value, length);
		value += length;
		value += strspn(value, "\r\n");
	}
}

void masks_add_variables(struct masks *masks, json_t *variables)
{
	const char *name;
	json_t *value;
	json_object_foreach(variables, name, value)
		if (json_is_string(value))
			add_value(masks, json_string_value(value));
}

void masks_clear(struct masks *masks)
{
	strings_clear(&masks->fragments);
}

/* The least distance between two occurrences of the fragment, which may overlap. */
static size_t period_of(struct bytes fragment)
{
	size_t period = 1;
	while (memcmp(fragment.at, fragment.at + period, fragment.len - period) != 0)
		period++;
	return period;
}

/* A row of occurrences is measured at once, or a flood of one letter would be searched bytewise. */
static void mask_whole(struct bytes text, struct bytes fragment, uint8_t *out)
{
	size_t period = period_of(fragment);
	struct bytes rest = text;
	for (size_t offset; bytes_find(rest, fragment, &offset);) {
		bytes_split(&rest, offset, NULL);
		size_t end = fragment.len;
		while (end < rest.len && rest.at[end] == rest.at[end - period])
			end++;
		size_t last_start = (end - fragment.len) / period * period;
		memset(out + (rest.at - text.at), '*', last_start + fragment.len);
		bytes_split(&rest, last_start + 1, NULL);
	}
}

/* The most bytes with which `first` ends and `second` begins, or 0 if they are too few to count. */
static size_t overlap_of(struct bytes first, struct bytes second)
{
	for (size_t length = lesser(first.len, second.len); length >= OVERLAP_MIN; length--)
		if (memcmp(first.at + first.len - length, second.at, length) == 0)
			return length;
	return 0;
}

static void mask_parts(struct bytes text, struct bytes fragment, unsigned cut_ends, uint8_t *out)
{
	if (cut_ends & CUT_AT_START)
		memset(out, '*', overlap_of(fragment, text));
	if (cut_ends & CUT_AT_END) {
		size_t length = overlap_of(text, fragment);
		memset(out + text.len - length, '*', length);
	}
	bool may_be_middle = cut_ends == (CUT_AT_START | CUT_AT_END) && text.len >= OVERLAP_MIN;
	if (may_be_middle && bytes_find(fragment, text, &(size_t){ 0 }))
		memset(out, '*', text.len);
}

/* The search goes through a copy, since the stars of one value would hide another that holds it. */
void masks_apply(const struct masks *masks, struct buffer *text, unsigned cut_ends)
{
	if (!masks->fragments.count || !text->len)
		return;
	scoped(buffer) original = { 0 };
	buffer_add(&original, buffer_bytes(text));
	for (size_t i = 0; i < masks->fragments.count; i++) {
		struct bytes fragment = bytes_of_text(masks->fragments.items[i]);
		mask_whole(buffer_bytes(&original), fragment, text->at);
		mask_parts(buffer_bytes(&original), fragment, cut_ends, text->at);
		fiber_share();
	}
}
