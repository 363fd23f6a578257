/* Suspends sandboxes whose host is to go down, so that they run again later or elsewhere. */
#pragma once

#include "control/sandboxes/operations.h"

/* Inside a transaction: queues a suspend, and a wake if the sandbox runs. The wake stays in the
 * queue, on disk, for the next start or for another node. */
int hibernation_queue(struct db *db, const char *sandbox_id, struct error *err);

/* Does that for every sandbox of this node, and waits for the suspends. */
int hibernate_all(struct operations *operations, struct error *err);
