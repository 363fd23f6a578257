/* Accepts rewinds. A rewind is a checkpoint of the present, by which it can be undone, and then a
 * rollback to a step's checkpoint. */
#pragma once

#include "control/sandboxes/sandboxes.h"

struct rewind_request {
	int64_t step;
	bool discards; /* the present, so the rewind cannot be undone */
};

/* `undo_step` gets the step to rewind to for an undo, or 0. */
int sandboxes_rewind(struct sandboxes *sandboxes, const struct caller *caller,
		     const struct idempotency *idempotency, const char *sandbox_id,
		     const struct rewind_request *request, struct operation *operation,
		     int64_t *undo_step, struct error *err);
