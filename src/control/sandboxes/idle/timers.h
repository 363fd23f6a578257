/* Queues what happens to a sandbox as time passes: its expiry, its periodic snapshots, and the end
 * of a pause for lack of room. */
#pragma once

#include "control/sandboxes/execution/runners.h"
#include "control/sandboxes/idle/idleness.h"
#include "store/tables/sandboxes/sandboxes.h"

struct timers {
	struct db *db;
	struct node *node;
	const char *node_id;
	struct runners *runners;
	const struct idleness *idleness;
	int64_t tick_ms;
};

/* From now on, each tick kicks the runners of the sandboxes that are due. */
int timers_start(struct timers *timers, struct error *err);

/* For a runner with an empty queue: queues what is due now, and records when to look again. */
int timers_run(struct timers *timers, struct runner *runner, const struct sandbox *sandbox,
	       struct error *err);
