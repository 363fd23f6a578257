/* Secrets' values, borrowed from the daemon for a moment. Every use ends up in the audit log. */
#pragma once

#include "policy/verdict.h"

/* Good until the caller next waits. */
struct borrowed {
	struct bytes value;
	const char *name, *id;
};

int secret_cache_get(const struct destination *to, const struct request_line *request,
		     const struct credential_rule *rule, const char *secret, struct borrowed *lent,
		     struct error *err);
void secret_cache_invalidate(void);
