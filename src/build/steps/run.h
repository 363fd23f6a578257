/* Carries out RUN, with its heredocs and mounts. */
#pragma once

#include "build/steps/step.h"

int step_run(struct build_step *step, struct error *err);
