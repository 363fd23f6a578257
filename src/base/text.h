/* NUL-terminated strings, and lists of them. */
#pragma once

#include <string.h>

#include "base/macros.h"

#define DIGITS "0123456789"
#define LOWER_HEX DIGITS "abcdef"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define TOKEN_BYTES LETTERS DIGITS "!#$%&'*+-.^_`|~" /* RFC 9110, section 5.6.2 */

static inline bool text_equal(const char *a, const char *b)
{
	return a && b && strcmp(a, b) == 0;
}

const char *text_after(const char *text, const char *prefix); /* NULL if it is no prefix */
bool text_made_of(const char *text, const char *alphabet, size_t min, size_t max);
bool text_among(const char *text, const char *const *list); /* which ends with NULL */
bool text_among_any_case(const char *text, const char *const *list);
size_t text_mark_length(const char *text); /* of the byte order mark that an editor may put first */
size_t text_characters(const char *utf8);
bool text_is_utf8(const char *text);
bool utf8_continues(uint8_t byte);
size_t utf8_whole_length(const uint8_t *text, size_t length); /* without a cut last character */
bool text_to_u64(const char *text, uint64_t *number);         /* decimal digits and nothing else */

/* Always terminates; false if the text was cut. */
PRINTF(3, 4) bool text_format(char *out, size_t size, const char *format, ...);
#define text_print(array, ...) text_format(array, sizeof(array), __VA_ARGS__)
#define text_copy(array, text) text_print(array, "%s", text)

void text_make_lower(char *text);

/* Both put `?` in place of what does not belong: bad UTF-8, and then control characters too. */
void text_make_utf8(char *text);
void text_make_printable(char *text);

/* Owns its items, which end with NULL as argv does. Zero is the empty list. */
struct strings {
	char **items;
	size_t count;
};
PRINTF(2, 3) void strings_add(struct strings *list, const char *format, ...);
void strings_add_all(struct strings *list, const char *const *items);
bool strings_contain(const struct strings *list, const char *text);
void strings_sort(struct strings *list);
bool strings_contain_sorted(const struct strings *sorted, const char *text);
void strings_clear(struct strings *list);

#define STRINGS(...) ((const char *const[]){ __VA_ARGS__, NULL })
