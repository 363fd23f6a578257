#include "build/syntax/file_mode.h"

#include <stdlib.h>

#include "base/text.h"

#define ALL_BITS 07777
#define EXECUTABLE 0111

static uint64_t bits_of_class(char letter)
{
	switch (letter) {
	case 'u':
		return 04700;
	case 'g':
		return 02070;
	case 'o':
		return 01007;
	default:
		return ALL_BITS;
	}
}

/* The bits that a letter after the operator stands for, in every class. */
static uint64_t bits_of_permission(char letter, bool is_folder, uint64_t mode)
{
	switch (letter) {
	case 'r':
		return 0444;
	case 'w':
		return 0222;
	case 'x':
		return EXECUTABLE;
	case 'X':
		return is_folder || (mode & EXECUTABLE) ? EXECUTABLE : 0;
	case 's':
		return 06000;
	case 't':
		return 01000;
	case 'u':
		return (mode >> 6 & 7) * 0111;
	case 'g':
		return (mode >> 3 & 7) * 0111;
	default:
		return (mode & 7) * 0111;
	}
}

static bool is_one_of(char letter, const char *letters)
{
	return letter && strchr(letters, letter);
}

/* Applies a clause such as "go-w+X", and returns its end, or NULL if it is malformed. */
static const char *apply_clause(const char *at, bool is_folder, uint64_t *mode)
{
	uint64_t classes = is_one_of(*at, "ugoa") ? 0 : ALL_BITS;
	for (; is_one_of(*at, "ugoa"); at++)
		classes |= bits_of_class(*at);
	if (!is_one_of(*at, "+-="))
		return NULL;
	while (is_one_of(*at, "+-=")) {
		char operation = *at++;
		uint64_t bits = 0;
		for (; is_one_of(*at, "rwxXstugo"); at++)
			bits |= bits_of_permission(*at, is_folder, *mode) & classes;
		if (operation == '=')
			*mode &= ~classes;
		*mode = operation == '-' ? *mode & ~bits : *mode | bits;
	}
	return at;
}

bool file_mode_apply(const char *text, bool is_folder, uint64_t *mode)
{
	if (text_made_of(text, "01234567", 1, 5)) {
		*mode = strtoul(text, NULL, 8);
		return true;
	}
	const char *end = apply_clause(text, is_folder, mode);
	while (end && *end == ',')
		end = apply_clause(end + 1, is_folder, mode);
	return end && !*end;
}
