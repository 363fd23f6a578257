/* Finds out whether a running sandbox is in use, from its guest and from its clients. */
#pragma once

#include "control/sandboxes/idle/clients.h"
#include "node/node.h"
#include "store/tables/sandboxes/operations.h"

struct idleness {
	struct db *db;
	struct node *node;
	struct sandbox_clients *clients;
};

/* Returns the present if a command runs, and otherwise the time at which the last one ended. `verb`
 * is what would be done to an idle sandbox, and decides the answer for a guest that is silent. */
int64_t idleness_last_command(const struct idleness *idleness, const char *sandbox_id,
			      enum verb verb);
bool idleness_is_connected(const struct idleness *idleness, const char *sandbox_id);
