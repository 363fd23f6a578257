/* Sandboxes as callers see them. A change is queued as an operation, on disk, before it is
 * acknowledged. What belongs to another organisation is ERR_NOT_FOUND, like what does not exist. */
#pragma once

#include "control/control.h"
#include "store/operations.h"
#include "store/sandboxes.h"

#define UNSET INT64_MIN

struct sandbox_request {
	const char *template, *name; /* may be NULL */
	json_t *env, *metadata;      /* borrowed objects; may be NULL */
	struct resources resources;  /* each may be UNSET */
};

int sandboxes_create(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const struct sandbox_request *request,
		     struct operation *operation, struct error *err);
int sandboxes_change(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id, enum verb verb,
		     struct operation *operation, struct error *err);

int sandboxes_get(struct control *control, const struct caller *caller, const char *id,
		  struct sandbox *sandbox, struct error *err);
int sandboxes_list(struct control *control, const struct caller *caller, const struct page *page,
		   struct records *sandboxes, struct error *err);

/* Waits, until the deadline at most, for the operation to be final. */
int operations_get(struct control *control, const struct caller *caller, const char *id,
		   int64_t deadline, struct operation *operation, struct error *err);
