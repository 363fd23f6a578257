/* The table of commands, for what describes them. */
#pragma once

#include <stdlib.h>

#include "cli/commands.h"
#include "command/flags.h"

struct command {
	const char *group, *name;
	subcommand *main;
	const char *summary; /* NULL for another name of a command */
	bool own_loop;       /* it is not run in a fiber */
};

/* NULL after the last. */
const struct command *command_at(size_t index);

#define FOREACH_COMMAND(each)                                  \
	for (const struct command *each = command_at(0); each; \
	     each = command_at((size_t)(each - command_at(0)) + 1))

/* A command's flags live in its own stack frame. So this starts it, has `read` look at them in
 * place of the help, and exits. */
static inline _Noreturn void command_describe(const struct command *command, usage_reader *read)
{
	flags_divert_help(read);
	exit(command->main((char *[]){ "--help", NULL }));
}
