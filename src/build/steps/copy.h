/* Carries out COPY, ADD and WORKDIR. Each becomes one archive for the agent or the imager to
 * unpack, so the image needs no program of its own for them. */
#pragma once

#include "build/steps/step.h"

int step_copy(struct build_step *step, struct error *err); /* COPY and ADD */
int step_workdir(struct build_step *step, struct error *err);
