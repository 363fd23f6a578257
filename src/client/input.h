/* Writes to a command's standard input. */
#pragma once

#include "client/client.h"

/* `process` is the route of the command's process, and empty `data` ends the input. The offset
 * makes a write safe to send again, so an outage is waited out. */
int client_send_input(struct client *client, const char *process, uint64_t offset,
		      struct bytes data, struct error *err);
