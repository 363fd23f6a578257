/* The file service: a process that answers wire/file_protocol.h on one conduit. */
#pragma once

#include "agent/files/ring.h"

_Noreturn void file_service_run(int input, int output,
				const struct shelf *shelf); /* in a fresh child of the agent's */
