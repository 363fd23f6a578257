/* Adds the agent's settings to the configuration files of a guest's programs. */
#pragma once

#include "base/error.h"

/* Appends `text` to the file, on a line of its own, unless the file has it already. Both make the
 * folders that are missing. */
int settings_append(const char *path, const char *text, struct error *err);
int settings_link(const char *path, const char *target, struct error *err); /* unless it exists */

bool settings_mention(const char *path, const char *text);
