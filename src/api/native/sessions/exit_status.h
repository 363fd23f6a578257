/* How the API words the end of a process. */
#pragma once

#include "node/node.h"

static inline const char *exit_status_of(const struct process_status *status)
{
	if (status->outcome == OUTCOME_EXITED)
		return "exited";
	return status->outcome == OUTCOME_SIGNALED ? "signaled" : "timed_out";
}

/* As a shell would report it, and as timeout(1) does. */
static inline int exit_code_of(const struct process_status *status)
{
	if (status->outcome == OUTCOME_EXITED)
		return status->code;
	return status->outcome == OUTCOME_SIGNALED ? 128 + status->code : 124;
}
