/* Carries out the operations that lead to a state: create, pause, stop, delete and the like. */
#pragma once

#include "control/sandboxes/execution/job.h"

int run_transition(struct job *job, struct error *err);
