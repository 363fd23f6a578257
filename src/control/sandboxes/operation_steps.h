/* Puts an operation that has ended into its sandbox's history, and into the organisation's events.
 */
#pragma once

#include "control/history/history.h"
#include "store/tables/sandboxes/operations.h"
#include "store/tables/sandboxes/sandboxes.h"

/* Inside the transaction that records the operation's end. `step` gets what was added; its number
 * stays 0 for an operation that has changed nothing worth telling. */
int operation_note(struct db *db, const struct sandbox *sandbox, const struct operation *operation,
		   struct step *step, struct error *err);
