/* Puts a question to a person, or its answer, into the sandbox's history. It needs a transaction.
 */
#pragma once

#include "store/tables/egress/approvals.h"

enum approval_action {
	APPROVAL_ASKED,
	APPROVAL_APPROVED,
	APPROVAL_APPROVED_ONCE,
	APPROVAL_REFUSED
};

/* `key_id` is NULL for a question. */
int approval_note(struct db *db, const struct approval *approval, enum approval_action action,
		  const char *key_id, struct error *err);
