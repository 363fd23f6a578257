/* What is printed when the arguments name no command. */
#pragma once

#include <stdio.h>

void help_list_commands(FILE *out, const char *only_group); /* NULL for all */

/* Says that `word` is no command, in `group` if that is not NULL, and which was likely meant. */
void help_suggest(const char *group, const char *word);
