/* Secrets' values, borrowed from the daemon for a moment. Every use ends up in the audit log. */
#pragma once

#include "policy/verdict.h"

/* The value is good until the caller next waits. */
int loan_take(const struct destination *to, const struct request_line *request,
	      const struct credential_rule *rule, const char *secret, struct bytes *value,
	      struct error *err);
void loans_forget(void);
