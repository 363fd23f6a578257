/* Who may reach a sandbox's ports. Each is private until it is made public or closed. */
#pragma once

#include "control/sessions/sessions.h"
#include "store/tables/ports.h"

/* `wish` has the sandbox, the port and how it is to be; it becomes the record. */
int ports_set(struct sessions *sessions, const struct caller *caller,
	      const struct idempotency *idempotency, struct exposure *wish, struct error *err);
int ports_list(struct sessions *sessions, const struct caller *caller, const char *sandbox_id,
	       struct records *exposures, struct error *err);

/* Completes a grant that has its sandbox and port, if `token` is an API key or a session's token
 * that reaches them. With no token, the grant stays anonymous. */
int ports_authenticate(struct sessions *sessions, const char *token, struct grant *grant,
		       struct error *err);
