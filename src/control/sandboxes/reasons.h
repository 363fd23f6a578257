/* Says why a sandbox has a state that its user did not ask for. No I/O. */
#pragma once

#include "node/node.h"
#include "store/tables/sandboxes/operations.h"
#include "store/tables/sandboxes/sandboxes.h"

enum reason {
	REASON_NONE,
	REASON_GUEST_CRASHED,
	REASON_VMM_LOST,
	REASON_FILES_MISSING,
	REASON_MEMORY_MISSING,
	REASON_FILES_DAMAGED,
	REASON_TAKEOVER_FAILED,
	REASON_NODE_LOST,
	REASON_LOW_DISK,
	REASON_LOW_MEMORY,
	REASON_IDLE,
	REASON_TIMEOUT,
	REASON_HOST_MAINTENANCE,
	REASON_COUNT,
};

void reason_set(struct sandbox *sandbox, enum reason reason);
void reason_set_failure(struct sandbox *sandbox, enum verb verb, const struct error *failure);
bool reason_set_from_node(struct sandbox *sandbox,
			  const struct node_report *report); /* if that names a fault */

/* An automatic operation carries its reason in its arguments. */
json_t *reason_as_arguments(enum reason reason);
enum reason reason_in_arguments(const json_t *arguments);

/* Sets ERR_CONFLICT, with details that say how to get the sandbox running. */
int refuse_not_running(const struct sandbox *sandbox, struct error *err);

bool sandbox_awaits_room(const struct sandbox *sandbox); /* and then resumes by itself */
