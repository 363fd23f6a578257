/* Lists of environment variables. Each item is NAME=VALUE, and the last of a name counts. */
#pragma once

#include "base/text.h"

const char *variables_find(const struct strings *variables, const char *name); /* or NULL */
bool variables_equal(const struct strings *a, const struct strings *b);

/* Whether a shell can take the name, and its value does not depend on who has logged in. */
bool variable_is_for_every_user(const char *name);
