#include "control/sessions/port_access.h"

#define INTERPRETER_PORT 49999

bool port_runs_code(int64_t port)
{
	return port == INTERPRETER_PORT;
}

int port_access_find(struct db *db, const char *sandbox_id, int64_t port, bool is_health_check,
		     struct exposure *exposure, struct error *err)
{
	if (exposure_find(db, sandbox_id, port, exposure, err) < 0)
		return -1;
	bool has_own_record = exposure->created_at != 0;
	if (port_runs_code(port) && !has_own_record && !is_health_check)
		exposure->is_public = false;
	return 0;
}
