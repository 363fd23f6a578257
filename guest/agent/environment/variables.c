#include "agent/environment/variables.h"

const char *variables_find(const struct strings *variables, const char *name)
{
	for (size_t i = variables->count; i-- > 0;) {
		const char *rest = text_after(variables->items[i], name);
		if (rest && rest[0] == '=')
			return rest + 1;
	}
	return NULL;
}

bool variables_equal(const struct strings *a, const struct strings *b)
{
	if (a->count != b->count)
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (!text_equal(a->items[i], b->items[i]))
			return false;
	return true;
}

bool variable_is_for_every_user(const char *name)
{
	if (!text_made_of(name, LETTERS DIGITS "_", 1, SIZE_MAX) || strchr(DIGITS, name[0]))
		return false;
	return !text_among(name, STRINGS("HOME", "USER", "LOGNAME", "SHELL", "MAIL", "PWD"));
}
