/* Empties a node that an operator has set to drain. It suspends one sandbox at a time, so that each
 * stands still only for its own upload. The hand-off then passes that sandbox on. */
#pragma once

#include "base/ticker.h"
#include "cluster/fleet.h"
#include "control/sandboxes/operations.h"

struct drainer {
	struct db *db;
	const struct member *self;
	struct operations *operations;
	struct fleet *fleet;

	struct ticker rounds; /* hasten it when `self` begins to drain */
};

int drainer_start(struct drainer *drainer, struct error *err);
