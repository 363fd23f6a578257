/* What the end of an operation means for its sandbox's history and recording. */
#pragma once

#include "control/history/history.h"
#include "store/tables/sandboxes/operations.h"
#include "store/tables/sandboxes/sandboxes.h"

/* Inside the transaction that records the operation's end: adds its step, and gives that a
 * checkpoint if the guest has begun anew. */
int job_steps_add(struct db *db, const struct sandbox *sandbox, const struct operation *operation,
		  struct step *step, struct error *err);

struct node;

/* After that commit: tells the recording of what a replay must repeat, or cannot. */
void job_steps_record(struct db *db, struct node *node, const struct sandbox *sandbox,
		      const struct operation *operation, const struct step *step);
