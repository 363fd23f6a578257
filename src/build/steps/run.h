/* Carries out RUN, with its heredocs and mounts. */
#pragma once

#include "build/steps/step.h"

int step_run(struct step *step, struct error *err);
