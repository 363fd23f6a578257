/* How the API words the end of a process. */
#pragma once

#include "node/node.h"

static inline const char *exit_status_of(const struct process_status *status)
{
	if (status->outcome == OUTCOME_EXITED)
		return "exited";
	return status->outcome == OUTCOME_SIGNALED ? "signaled" : "timed_out";
}
