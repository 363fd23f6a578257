/* Sandboxes as callers see them. A change is queued as an operation, on disk, before it is
 * acknowledged. A sandbox outside the caller's organisation or scope is ERR_NOT_FOUND, like one
 * that does not exist. */
#pragma once

#include "control/common/limits.h"
#include "control/sandboxes/handoff.h"
#include "control/sandboxes/operations.h"
#include "control/sandboxes/pools.h"
#include "control/sandboxes/space/reclaimer.h"

/* What requests about sandboxes and their snapshots are carried out with. */
struct sandboxes {
	struct db *db;
	struct node *node;
	struct handoff *handoff;
	struct operations *operations;
	const struct reclaimer *reclaimer;
	struct pools *pools;
	struct templates *templates;
	const struct policies *policies;
	struct collector *collector;
	struct checkpoints *checkpoints;
};

int sandboxes_get(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
		  struct sandbox *sandbox, struct error *err);
int sandboxes_list(struct sandboxes *sandboxes, const struct caller *caller,
		   const struct page *page, struct records *found, struct error *err);

/* Finds the variant of a template that the sandbox was made from. */
int sandboxes_find_variant(struct sandboxes *sandboxes, const struct sandbox *sandbox,
			   struct variant *variant, struct error *err);
bool sandboxes_are_readable(struct sandboxes *sandboxes); /* the database answers */

/* Queues a change of state, such as a pause or a delete. */
int sandboxes_change(struct sandboxes *sandboxes, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id, enum verb verb,
		     struct operation *operation, struct error *err);

int sandboxes_measure(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
		      struct node_usage *usage, struct error *err);
int sandboxes_read_console(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
			   struct buffer *text, struct error *err);

/* Asks the guest for its recent usage, without waking it. */
int sandboxes_recall_usage(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
			   struct usage_history *history, struct error *err);
