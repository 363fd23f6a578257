/* Runs the user's command in a sandbox, on this process's streams or terminal. */
#pragma once

#include "cli/io/console.h"

struct command_flags {
	const char *cwd, *user, *timeout;
	struct strings env;
	struct console_options console;
	bool tty, detached;
	bool announces_questions; /* even without a terminal */
	bool never_asks;          /* because another program has the terminal */
};

void command_flags_clear(struct command_flags *flags);

json_t *command_body(const struct command_flags *flags, char **argv, struct error *err);

/* These return the exit status to leave with. For the first two, call console_catch_signals first.
 */
int execute(struct client *client, const char *sandbox_id, json_t *body,
	    struct command_flags *flags);
int attach_and_ask(struct client *client, const json_t *terminal);
int execute_in(const char *sandbox, char **argv, struct command_flags *flags);
