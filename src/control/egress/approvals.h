/* The questions that gateways put to people. They are kept in the database, so that any server can
 * list and answer them: see control/sandboxes/answers.h. */
#pragma once

#include "control/egress/contexts.h"
#include "store/tables/egress/approvals.h"

struct approvals {
	struct db *db;
	int64_t timeout_ms; /* after which no answer means no */
};

/* A question that is pending already keeps its id. */
int approvals_ask(const struct approvals *approvals, const struct egress_context *context,
		  const struct request_line *request, struct id *id, struct error *err);

/* ERR_FORBIDDEN once the answer is no. */
int approvals_poll(const struct approvals *approvals, const char *sandbox_id, const char *id,
		   bool *is_granted, struct error *err);
int approvals_withdraw(const struct approvals *approvals, const char *sandbox_id, const char *id,
		       struct error *err);
