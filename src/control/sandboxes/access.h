/* Using a sandbox restarts its idle clock, and wakes it if its idle policy says so. */
#pragma once

#include "control/sandboxes/sandboxes.h"

enum access_kind { PLAIN_ACCESS, COMMAND_ACCESS, PASSIVE_ACCESS /* never wakes the sandbox */ };

/* Inside a transaction. It fails unless the sandbox runs or is going to. If it sets `woken`, the
 * caller kicks the sandbox's runner after the commit. */
int access_admit(struct db *db, const struct sandbox *sandbox, enum access_kind kind, bool *woken,
		 struct error *err);

void access_note(struct db *db, const char *sandbox_id); /* only restarts the clock */

/* Returns once the sandbox runs on this node. */
int access_await(struct sandboxes *sandboxes, const char *sandbox_id, enum access_kind kind,
		 struct error *err);
