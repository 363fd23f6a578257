/* Carries out a rollback to a snapshot. */
#pragma once

#include "control/sandboxes/execution/job.h"

int run_rollback(struct job *job, struct error *err);
