/* Requests that return only when they are over. Each queues one operation or several, and waits for
 * them. A sandbox that is being deleted is ERR_NOT_FOUND to those that change its state. */
#pragma once

#include "control/sandboxes/create.h"
#include "control/sandboxes/forks.h"
#include "control/sandboxes/settings.h"
#include "control/sandboxes/snapshots.h"

/* A sandbox that does not come up is deleted, since the caller never learns its id. */
int workflow_create(struct sandboxes *sandboxes, const struct caller *caller,
		    const struct idempotency *idempotency, const struct sandbox_request *request,
		    struct id *sandbox_id, struct error *err);
int workflow_delete(struct sandboxes *sandboxes, const struct caller *caller,
		    const char *sandbox_id, struct error *err);
int workflow_update(struct sandboxes *sandboxes, const struct caller *caller,
		    const char *sandbox_id, const struct sandbox_update *update, struct error *err);
int workflow_snapshot(struct sandboxes *sandboxes, const struct caller *caller,
		      const char *sandbox_id, const struct snapshot_request *request,
		      struct snapshot *snapshot, struct error *err);

struct put_away_request {
	bool with_memory;         /* it is suspended; otherwise it is stopped */
	bool needs_healthy_guest; /* it fails unless the guest answers first */
};

int workflow_put_away(struct sandboxes *sandboxes, const struct caller *caller,
		      const char *sandbox_id, const struct put_away_request *request,
		      struct error *err);

struct bring_up_request {
	bool with_memory; /* otherwise a sandbox that does not run boots afresh */
	int64_t term_ms;  /* for a sandbox that runs already, it only ever puts the deadline off */
};

enum bring_up { BRING_UP_FAILED = -1, WAS_RUNNING, BROUGHT_UP };

/* Wakes or starts the sandbox, whichever its state calls for. */
enum bring_up workflow_bring_up(struct sandboxes *sandboxes, const struct caller *caller,
				const struct sandbox *sandbox,
				const struct bring_up_request *request, struct error *err);

/* `failure` is NULL for a child that runs. Any other is deleted. */
typedef void child_visitor(void *context, const char *child_id, const struct error *failure);

/* Fails only if the fork is not accepted. After that, each child has an outcome of its own. */
int workflow_fork(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		  const struct fork_request *request, child_visitor *visit, void *context,
		  struct error *err);
