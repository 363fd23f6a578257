/* Sandboxes as callers see them. A change is queued as an operation, on disk, before it is
 * acknowledged. What is outside the caller's organisation or scope is ERR_NOT_FOUND, like what does
 * not exist. */
#pragma once

#include "control/control.h"
#include "control/limits.h"
#include "control/placement.h"
#include "store/leases.h"
#include "store/operations.h"
#include "store/sandboxes.h"

struct sandbox_request {
	const char *template, *snapshot, *name;                /* may be NULL */
	json_t *env, *metadata, *network_policy, *idle_policy; /* borrowed objects; may be NULL */
	struct resources resources;                            /* each may be UNSET */
	struct scope scope;
	const struct lease *lease; /* may be NULL */
};

/* What is NULL stays as it is. */
struct sandbox_update {
	json_t *metadata, *network_policy, *idle_policy;
	json_t *lease_notes; /* members to replace, in the same commit as the policy */
	bool inherit_policy;
	const char *policy_tag; /* the update fails unless the policy still has this tag */
};

int sandboxes_create(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const struct sandbox_request *request,
		     struct operation *operation, struct error *err);
/* On an API server: the nodes to send that create to. */
int sandboxes_place(struct control *control, const struct caller *caller,
		    const struct sandbox_request *request, struct shortlist *nodes,
		    struct error *err);
int sandboxes_change(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id, enum verb verb,
		     struct operation *operation, struct error *err);

int sandboxes_update(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id,
		     const struct sandbox_update *update, struct operation *operation,
		     struct error *err);
int sandboxes_set_timeout(struct control *control, const struct caller *caller,
			  const struct idempotency *idempotency, const char *id,
			  const char *timeout, struct operation *operation, struct error *err);
int sandboxes_get(struct control *control, const struct caller *caller, const char *id,
		  struct sandbox *sandbox, struct error *err);
int sandboxes_list(struct control *control, const struct caller *caller, const struct page *page,
		   struct records *sandboxes, struct error *err);

int sandboxes_measure(struct control *control, const struct caller *caller, const char *id,
		      struct node_usage *usage, struct error *err);
int sandboxes_read_console(struct control *control, const struct caller *caller, const char *id,
			   struct buffer *text, struct error *err);

/* It does not wake the sandbox. */
int sandboxes_recall_usage(struct control *control, const struct caller *caller, const char *id,
			   struct usage_history *history, struct error *err);

/* All zero unless its idle policy is a plain timeout. */
struct idle_timeout {
	int64_t after_ms;
	const char *action;
	int64_t expires_at;
};
struct idle_timeout sandboxes_timeout(struct control *control, const struct sandbox *sandbox);

/* A batch of them, in order. They are there for a while after the sandbox has gone. */
int operations_of_sandbox(struct control *control, const struct caller *caller, const char *id,
			  int64_t from_place, struct records *operations, struct error *err);

/* Waits, until the deadline at most, for the operation to be final. */
int operations_get(struct control *control, const struct caller *caller, const char *id,
		   int64_t deadline, struct operation *operation, struct error *err);
