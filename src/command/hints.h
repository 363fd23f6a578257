/* Advice in the command line's terms. The server gives it in the API's: fields and JSON. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Rewrites a message of the server's, and the caller frees the result. `sandbox` is the one whose
 * policy would have to change, or NULL if flags make the policy. */
char *hint_for_cli(const char *text, const char *sandbox);

/* Adds the command to run next, if the error says that a sandbox is not running. */
void hint_add_next_step(const struct error *err, struct buffer *message);
