/* A person's side of approvals: the questions that wait, and their answers. A key answers for the
 * sandboxes whose policies it could change. */
#pragma once

#include "control/sandboxes/sandboxes.h"
#include "store/tables/egress/approvals.h"

/* `sandbox_id` is "" for all. */
int answers_list(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		 const struct page *page, struct records *found, struct error *err);

struct consent {
	bool once;   /* otherwise a rule is added to the sandbox's policy */
	bool narrow; /* that rule has the method and the path, even if the host has no such rules */
};

/* A question that has been answered, has expired or is withdrawn is ERR_NOT_FOUND. */
int answers_approve(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
		    const struct consent *consent, struct error *err);
int answers_reject(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
		   struct error *err);
