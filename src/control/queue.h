/* A sandbox's queue of operations. What takes a `struct db` and writes needs a transaction. */
#pragma once

#include "control/private.h"
#include "control/reasons.h"

struct operation operation_new(const struct sandbox *sandbox, enum verb verb);

void operation_end(struct operation *operation, enum sandbox_state state,
		   const struct error *failure); /* NULL is success */

/* Puts it, or removes it if it is deleted. `updated_at` always rises, so that it tells versions
 * apart. */
int sandbox_record(struct db *db, struct sandbox *sandbox, struct error *err);

/* Asking again for a plain change that is last in line joins it. `arguments` may be NULL. */
int queue_add(struct db *db, struct operation *operation, const json_t *arguments,
	      struct error *err);

const struct operation *queue_find(const struct records *queue, enum verb verb); /* or NULL */

/* The state that it will be in once its queue has run, as far as that can be told. Returns 1 if
 * something in the queue changes its state. */
int queue_heading(struct db *db, const struct sandbox *sandbox, enum sandbox_state *heading,
		  struct error *err);

/* A caller's request to change one sandbox, from its idempotency key to its commit. */
struct submission {
	struct control *control;
	struct transaction transaction;
	struct replay replay;
	struct sandbox sandbox;
};

/* Takes `meaning`. Returns 1, with the operation, if the request has been seen. With no `id`, no
 * sandbox is looked up. */
int submission_open(struct submission *submission, struct control *control,
		    const struct caller *caller, const struct idempotency *idempotency,
		    const char *id, json_t *meaning, struct operation *operation,
		    struct error *err);
int submission_commit(struct submission *submission, const struct operation *operation,
		      struct error *err);
void submission_clear(struct submission *submission);

/* In a transaction of its own: an operation that nobody asked for. */
int queue_automatic(struct control *control, const char *sandbox_id, enum verb verb,
		    struct operation *operation, struct error *err);
int queue_for_reason(struct control *control, const char *sandbox_id, enum verb verb,
		     enum reason reason, struct operation *operation, struct error *err);
