/* Who may reach a sandbox's ports. Each is private until it is made public or closed. */
#pragma once

#include "control/visits.h"
#include "store/ports.h"

/* `wish` has the sandbox, the port and how it is to be; it becomes the record. */
int ports_set(struct control *control, const struct caller *caller,
	      const struct idempotency *idempotency, struct exposure *wish, struct error *err);
int ports_list(struct control *control, const struct caller *caller, const char *sandbox_id,
	       struct records *exposures, struct error *err);

/* Signs a pass that has its sandbox and port, if `token` is an API key or a session's token that
 * reaches them. */
int ports_authenticate(struct control *control, const char *token, struct pass *pass,
		       struct error *err);
