/* The file service: a process that answers wire/file_protocol.h on one conduit. */
#pragma once

_Noreturn void file_service_run(int input, int output); /* in a fresh child of the agent's */
