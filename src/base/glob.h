/* Shell patterns over paths. `*`, `?` and `[]` stay within one name; a whole name `**` stands for
 * any number of them. */
#pragma once

#include <stdbool.h>

bool glob_matches(const char *pattern, const char *path);
bool glob_covers(const char *pattern, const char *path); /* the path, or a folder above it */
