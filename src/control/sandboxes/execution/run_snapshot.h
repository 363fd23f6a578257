/* Carries out the operations that take a snapshot. A fork takes a hidden one, and then waits for
 * the creates of its children. */
#pragma once

#include "control/sandboxes/execution/job.h"

int run_snapshot(struct job *job, struct error *err);
