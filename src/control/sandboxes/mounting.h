/* Mounts a volume in a sandbox that exists, or unmounts one: the request, and its operation. */
#pragma once

#include "control/sandboxes/execution/job.h"
#include "control/sandboxes/sandboxes.h"

/* `verb` is VERB_MOUNT, with a mount as in control/volumes/mounts.h; or VERB_UNMOUNT, with only its
 * member `mount`. */
int sandboxes_change_mounts(struct sandboxes *sandboxes, const struct caller *caller,
			    const struct idempotency *idempotency, const char *id, enum verb verb,
			    json_t *mount, struct operation *operation, struct error *err);

int run_mounting(struct job *job, struct error *err);
