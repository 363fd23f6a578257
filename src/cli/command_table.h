/* The table of commands, from which dispatch, help, the man page and completion all work. */
#pragma once

#include "cli/commands/commands.h"
#include "command/flags.h"

struct command {
	const char *group; /* NULL at the top level */
	const char *name;
	subcommand *main;
	const char *summary;    /* NULL for an alias, which no list shows */
	bool runs_without_loop; /* in no fiber, because it forks or starts an event loop of its own
				 */
};

/* The commands that describe this table, in manual.c and completion.c. */
subcommand manual_main, completion_main, complete_main;

extern const struct command command_table[]; /* it ends with a command without a name */

#define FOREACH_COMMAND(each) for (const struct command *each = command_table; each->name; each++)

/* A NULL group is the top level. */
bool command_is_in(const struct command *command, const char *group);
const struct command *command_find(const char *group, const char *name);
bool command_group_exists(const char *group);

/* Hands a command's usage to `read`, and exits. A usage lives in its command's stack frame, so this
 * has to start the command with --help. */
_Noreturn void command_describe(const struct command *command, usage_reader *read);
