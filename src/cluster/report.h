/* Writes what a node tells the cluster about itself, for placement.c to read. */
#pragma once

#include "cluster/inventory.h"
#include "control/sandboxes/execution/runners.h"
#include "control/sandboxes/pools.h"

struct reporter {
	struct node *node;
	const struct inventory *inventory;
	const struct pools *pools;
	const struct runners *runners;
};

/* The caller owns the report, which is empty until the node can take sandboxes. */
json_t *report_write(const struct reporter *reporter);
