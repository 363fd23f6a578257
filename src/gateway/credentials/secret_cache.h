/* Fetches secrets' values from the daemon, and keeps each for a moment if the daemon permits. Every
 * use ends up in the audit log, whether or not it came from the cache. */
#pragma once

#include "policy/verdict.h"

/* Valid until the caller next waits. */
struct cached_secret {
	struct bytes value;
	const char *name, *id;
};

/* `secret` is a name or an id, as `rule` has it. */
int secret_cache_get(const struct destination *to, const struct request_line *request,
		     const struct credential_rule *rule, const char *secret,
		     struct cached_secret *found, struct error *err);

/* Also keeps the answers that are on their way from being used twice. */
void secret_cache_invalidate(void);

/* Passes the cache by, and gives the fields of the daemon's answer. The daemon audits this use
 * itself. `aws_scope` may be NULL. */
int secret_fetch(const struct request_line *request, const char *secret, const char *aws_scope,
		 struct buffer *answer, struct error *err);
