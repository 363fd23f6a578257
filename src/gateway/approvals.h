/* Holds a request or a connection while a person decides on it. Equal ones share one question. */
#pragma once

#include "policy/verdict.h"

struct applicant {
	struct destination *to;
	const struct request_facts *request; /* NULL for a connection */
	bool (*has_left)(void *guest);
	void *guest;
};

/* Returns at once unless the policy would ask. It succeeds when the applicant is to be judged
 * again: `to` has been approved, or the policy no longer asks about it. */
int approval_seek(const struct applicant *applicant, struct error *err);
