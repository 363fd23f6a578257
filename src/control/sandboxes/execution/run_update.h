/* Carries out the operations that change a sandbox's settings, and not its machine. */
#pragma once

#include "control/sandboxes/execution/job.h"

int run_update(struct job *job, struct error *err);
