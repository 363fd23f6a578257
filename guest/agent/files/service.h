/* The file service: a process that answers wire/file_protocol.h on one guest stream. */
#pragma once

#include "agent/files/ring.h"

/* To be called in a fresh child of the agent's. */
_Noreturn void file_service_run(int input, int output, const struct ring *ring);
