/* Connects this process's standard streams and signals to a command in a sandbox. */
#pragma once

#include "client/shortage.h"

struct console_options {
	bool forward_stdin;
	bool json;            /* print the events, one a line, instead of the output */
	bool errors_are_text; /* so standard error loses its control characters */
	bool has_own_sandbox; /* which is deleted after the command */
};

/* After this call, Ctrl-C and similar signals do not end this process: they wait to be passed on.
 */
void console_catch_signals(void);

/* Runs a step that comes before or after the command. After a signal, the step gets one more second
 * and is then interrupted. `signal_number` receives the signal, or 0. */
int console_run_step(int (*step)(void *, struct error *), void *arg, int *signal_number,
		     struct error *err);

/* Runs a step that is a whole command, and returns the exit status. It catches signals. */
int console_run_command(int (*step)(void *, struct error *), void *arg);

void print_shortages(struct client *client, const struct ended_command *command);

int status_of_failure(const json_t *error_event); /* the exit status that it stands for */

/* Returns the exit status to leave with. `command` is the server's reply to its create. */
int console_attach(struct client *client, const json_t *command,
		   const struct console_options *options);
