/* Selects a sandbox's records in the audit log, which outlives the sandbox. */
#pragma once

#include "client/client.h"

/* A name selects the sandbox that has it, or if there is none, all deleted ones that had it. Only
 * in the first case is `id` set. `route` ends with `?` or `&`, before and after. */
int audit_select_sandbox(struct client *client, const char *name, struct buffer *route,
			 struct id *id, struct error *err);
