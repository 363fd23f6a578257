/* Empties a node that an operator has set to drain. It suspends one sandbox at a time, so that each
 * stands still only for its own upload. The hand-off then passes that sandbox on. */
#pragma once

#include "base/ticker.h"
#include "cluster/copy_ahead.h"
#include "cluster/fleet.h"
#include "control/sandboxes/operations.h"

/* The node that a sandbox has been copied ahead to, for its hand-off to prefer. */
struct planned_move {
	struct id sandbox, node;
};

struct drainer {
	struct db *db;
	const struct member *self;
	struct operations *operations;
	struct fleet *fleet;
	const struct copier *copier;
	struct planned_move planned;

	struct ticker rounds; /* hasten it when `self` begins to drain */
};

int drainer_start(struct drainer *drainer, struct error *err);
