/* A sandbox's queue of operations. What takes a `struct db` and writes needs a transaction. */
#pragma once

#include "store/tables/sandboxes/operations.h"
#include "store/tables/sandboxes/sandboxes.h"

#define QUEUED_PER_SANDBOX 64

struct operation operation_new(const struct sandbox *sandbox, enum verb verb);

void operation_end(struct operation *operation, enum sandbox_state state,
		   const struct error *failure); /* NULL is success */

/* Stores the sandbox, or removes it if it is deleted. `updated_at` always rises, so that it tells
 * versions apart. */
int sandbox_record(struct db *db, struct sandbox *sandbox, struct error *err);

/* Asking again for a plain change that is last in line joins it. `arguments` may be NULL. */
int queue_add(struct db *db, struct operation *operation, const json_t *arguments,
	      struct error *err);

const struct operation *queue_find(const struct records *queue, enum verb verb); /* or NULL */

/* The state that a sandbox will be in once its queue has run, as far as that can be told. Returns 1
 * if something in the queue changes its state. */
int queue_heading(struct db *db, const struct sandbox *sandbox, enum sandbox_state *heading,
		  struct error *err);
