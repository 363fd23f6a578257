/* Accepts a new size for a sandbox. The record keeps the size that was asked for beside the one
 * that the sandbox has, and each start makes the two equal. A restart is therefore only a stop and
 * a start behind the resize. */
#pragma once

#include "control/sandboxes/sandboxes.h"

struct resize_request {
	struct resources size; /* each may be UNSET */
	bool restart;
};

bool resize_is_empty(const struct resize_request *resize);
json_t *resize_as_arguments(const struct resize_request *resize);

/* Inside a transaction, which must not be committed after a refusal. A restart whose start would
 * fail is refused here, while the sandbox still has its processes. */
int resize_check(struct sandboxes *sandboxes, const struct sandbox *sandbox,
		 const struct resize_request *resize, struct error *err);

/* Follows a refusal, outside a transaction. True if idle sandboxes have made room for another try.
 */
bool resize_make_room(struct sandboxes *sandboxes, const char *sandbox_id,
		      const struct resize_request *resize, const struct error *refusal);

/* Inside a transaction: queues a stop if one is needed, and `start`. */
int resize_queue_restart(struct db *db, const struct sandbox *sandbox, struct operation *start,
			 struct error *err);
