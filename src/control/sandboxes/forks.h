/* Accepts forks. A fork is a hidden snapshot, and a create from it for each child. A fork
 * at a step starts from that step's checkpoint instead. */
#pragma once

#include "control/sandboxes/sandboxes.h"

struct fork_request {
	int64_t count;
	json_t *metadata;  /* in place of the parent's, or NULL */
	int64_t at_step;   /* 0 for the present */
	json_t *read_only; /* for the children's network policy, or NULL */
	json_t *replay; /* with `at_step`, makes the child a replay; see control/egress/traffic.h */
	/* With this, a child has a deadline, and the parent's ending, retention and ports'
	 * defaults. */
	bool inherits_terms;
	int64_t term_ms;
};

/* The caller owns `children`, a list of ids. */
int sandboxes_fork(struct sandboxes *sandboxes, const struct caller *caller,
		   const struct idempotency *idempotency, const char *sandbox_id,
		   const struct fork_request *request, struct operation *operation,
		   json_t **children, struct error *err);
