/* Using a sandbox: that restarts its idle clock, and wakes it if its policy says so. */
#pragma once

#include "control/private.h"

enum access_kind { PLAIN_ACCESS, COMMAND_ACCESS, PASSIVE_ACCESS /* never wakes it */ };

/* Inside a transaction, after whose commit the caller kicks the runner if `woken`. It fails unless
 * the sandbox runs or is going to. */
int access_admit(struct db *db, const struct sandbox *sandbox, enum access_kind kind, bool *woken,
		 struct error *err);

void access_note(struct db *db, const char *sandbox_id); /* only restarts the clock */

/* Returns once it runs. */
int access_await(struct control *control, const char *sandbox_id, enum access_kind kind,
		 struct error *err);
