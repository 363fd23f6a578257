/* Who may reach a sandbox's ports. Each is as the sandbox's defaults say until it is set. */
#pragma once

#include "control/sessions/sessions.h"
#include "store/tables/sandboxes/ports.h"

/* `exposure` has the sandbox, the port and how it is to be; it becomes the record. */
int ports_set(struct sessions *sessions, const struct caller *caller,
	      const struct idempotency *idempotency, struct exposure *exposure, struct error *err);
int ports_list(struct sessions *sessions, const struct caller *caller, const char *sandbox_id,
	       struct records *exposures, struct error *err);

int ports_get_defaults(struct sessions *sessions, const struct sandbox *sandbox,
		       struct port_defaults *defaults, struct error *err);
/* For a proxy, whose client may be anonymous: reads anybody's sandbox, and its defaults. */
int ports_describe(struct sessions *sessions, const char *sandbox_id, struct sandbox *sandbox,
		   struct port_defaults *defaults, struct error *err);

/* Completes a grant that has its sandbox and port, if `token` is an API key or a session's token
 * that reaches them. With no token, the grant stays anonymous. */
int ports_authenticate(struct sessions *sessions, const char *token, struct grant *grant,
		       struct error *err);
