/* Connects this process's terminal to one in a sandbox, as ssh would. */
#pragma once

#include "client/client.h"

#define NOT_A_TTY "the input device is not a TTY" /* Docker's words, which people search for */

json_t *terminal_size_view(void); /* ours, or 80 by 24 */

/* `session` is the server's view of the terminal, with or without a token. Returns the exit status
 * to leave with. Call console_catch_signals first. */
int terminal_attach(struct client *client, const json_t *session, bool has_own_sandbox,
		    bool *detached);
