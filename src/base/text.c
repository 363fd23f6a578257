#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"

const char *text_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);
	if (!text || strncmp(text, prefix, length) != 0)
		return NULL;
	return text + length;
}

bool text_made_of(const char *text, const char *alphabet, size_t min, size_t max)
{
	if (!text)
		return false;
	size_t length = strspn(text, alphabet);
	return !text[length] && length >= min && length <= max;
}

bool text_among(const char *text, const char *const *list)
{
	while (*list && !text_equal(*list, text))
		list++;
	return *list;
}

bool text_among_any_case(const char *text, const char *const *list)
{
	while (*list && strcasecmp(*list, text) != 0)
		list++;
	return *list;
}

void text_make_lower(char *text)
{
	for (; *text; text++)
		if (*text >= 'A' && *text <= 'Z')
			*text += 'a' - 'A';
}

size_t text_mark_length(const char *text)
{
	return text_after(text, "\xef\xbb\xbf") ? 3 : 0;
}

size_t text_characters(const char *utf8)
{
	size_t count = 0;
	for (; *utf8; utf8++)
		count += !utf8_continues((uint8_t)*utf8);
	return count;
}

bool utf8_continues(uint8_t byte)
{
	return (byte & 0xc0) == 0x80;
}

/* The length of the sequence that starts with this byte; 1 if none can. */
static size_t announced_length(uint8_t lead)
{
	if (lead < 0xc0 || lead >= 0xf8)
		return 1;
	if (lead < 0xe0)
		return 2;
	if (lead < 0xf0)
		return 3;
	return 4;
}

size_t utf8_whole_length(const uint8_t *text, size_t length)
{
	for (size_t back = 1; back <= 3 && back <= length; back++) {
		uint8_t byte = text[length - back];
		if (!utf8_continues(byte))
			return announced_length(byte) > back ? length - back : length;
	}
	return length;
}

bool text_to_u64(const char *text, uint64_t *number)
{
	if (!text_made_of(text, DIGITS, 1, 20))
		return false;
	errno = 0;
	*number = strtoull(text, NULL, 10);
	return errno == 0;
}

bool text_format(char *out, size_t size, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	int length = vsnprintf(out, size, format, args);
	va_end(args);
	return length >= 0 && (size_t)length < size;
}

/* Four first bytes narrow the second, which rules out overlong forms, surrogates and what lies past
 * U+10FFFF. */
static bool may_follow(uint8_t lead, uint8_t second)
{
	if (!utf8_continues(second))
		return false;
	switch (lead) {
	case 0xe0:
		return second >= 0xa0;
	case 0xed:
		return second <= 0x9f;
	case 0xf0:
		return second >= 0x90;
	case 0xf4:
		return second <= 0x8f;
	default:
		return true;
	}
}

/* The length of the UTF-8 sequence at `at` (RFC 3629, section 4), or 0 if it is malformed. */
static size_t sequence_length(const unsigned char *at)
{
	if (at[0] < 0x80)
		return 1;
	if (at[0] < 0xc2 || at[0] > 0xf4)
		return 0;
	if (!may_follow(at[0], at[1]))
		return 0;
	size_t length = announced_length(at[0]);
	for (size_t i = 2; i < length; i++)
		if (!utf8_continues(at[i]))
			return 0;
	return length;
}

bool text_is_utf8(const char *text)
{
	for (size_t length; *text; text += length) {
		length = sequence_length((const unsigned char *)text);
		if (!length)
			return false;
	}
	return true;
}

void text_make_utf8(char *text)
{
	while (*text) {
		size_t length = sequence_length((unsigned char *)text);
		if (length)
			text += length;
		else
			*text++ = '?';
	}
}

void text_make_printable(char *text)
{
	text_make_utf8(text);
	for (unsigned char *at = (unsigned char *)text; *at; at++) {
		if (at[0] == 0xc2 && at[1] < 0xa0) /* the C1 controls */
			at[0] = at[1] = '?';
		else if (at[0] < ' ' || at[0] == 0x7f)
			at[0] = '?';
	}
}

void strings_add(struct strings *list, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
	va_end(args);
	char *item = xzalloc(size);
	va_start(args, format);
	vsnprintf(item, size, format, args);
	va_end(args);

	list->items = xrealloc(list->items, (list->count + 2) * sizeof(char *));
	list->items[list->count++] = item;
	list->items[list->count] = NULL;
}

void strings_add_all(struct strings *list, const char *const *items)
{
	for (; *items; items++)
		strings_add(list, "%s", *items);
}

bool strings_contain(const struct strings *list, const char *text)
{
	for (size_t i = 0; i < list->count; i++)
		if (text_equal(list->items[i], text))
			return true;
	return false;
}

static int by_bytes(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), by_bytes);
}

bool strings_contain_sorted(const struct strings *sorted, const char *text)
{
	if (!sorted->count)
		return false;
	return bsearch(&text, sorted->items, sorted->count, sizeof(text), by_bytes);
}

void strings_clear(struct strings *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
	*list = (struct strings){ 0 };
}
