/* Reads the output of a process that has no client, for its history. */
#pragma once

#include "control/sessions/steps/transcript.h"

/* The guest holds output back for a client that may return, and a read would undo that. So for the
 * first `grace_ms` this only asks whether the process has ended. It returns at the process's end,
 * when the sandbox no longer runs here, and on an interrupt. */
void follower_run(struct transcript *transcript, int64_t grace_ms);
