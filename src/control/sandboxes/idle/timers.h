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
	/* A node knows the times that it has set, so it asks the database only when one has come,
	 * and this often besides. With 0 it asks at every tick. */
	int64_t poll_ms;

	int64_t next_due, next_poll; /* by the wall's clock, and by the monotonic one */
};

/* From now on, each tick kicks the runners of the sandboxes that are due. */
int timers_start(struct timers *timers, struct error *err);

/* For a runner with an empty queue: queues what is due now, and records when to look again. */
int timers_run(struct timers *timers, struct runner *runner, const struct sandbox *sandbox,
	       struct error *err);
