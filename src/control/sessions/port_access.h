/* Decides whether a port of a sandbox is public, private or closed. */
#pragma once

#include "store/tables/sandboxes/ports.h"

/* Whether the port is the code interpreter's, which runs whatever it is sent. */
bool port_runs_code(int64_t port);

/* A port is as its own record says, and otherwise as the sandbox's defaults do. The defaults never
 * make a port public that runs code, except for a health check. */
int port_access_find(struct db *db, const char *sandbox_id, int64_t port, bool is_health_check,
		     struct exposure *exposure, struct error *err);
