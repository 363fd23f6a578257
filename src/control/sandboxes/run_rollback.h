/* Carries out a rollback to a snapshot. */
#pragma once

#include "control/sandboxes/job.h"

int run_rollback(struct job *job, struct error *err);
