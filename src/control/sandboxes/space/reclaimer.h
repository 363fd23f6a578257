/* Finds memory for a sandbox that the node has refused. Spares go first. Then the sandboxes that
 * have been idle longest are suspended, if their policies allow it. */
#pragma once

#include "control/sandboxes/idle/idleness.h"
#include "control/sandboxes/operations.h"

struct reclaimer {
	struct db *db;
	struct node *node;
	struct operations *operations;
	const struct idleness *idleness;
};

/* Returns whether it is worth trying again. It does nothing unless the refusal was for memory, and
 * suspends no sandbox unless that could be enough. */
bool reclaimer_make_room(const struct reclaimer *reclaimer, const struct resources *size,
			 const struct error *refusal);
