/* Carries out COPY, ADD and WORKDIR. Each becomes one archive for the agent or the imager to
 * unpack, so the image needs no program of its own for them. */
#pragma once

#include "build/step.h"

int step_copy(struct step *step, struct error *err); /* COPY and ADD */
int step_workdir(struct step *step, struct error *err);

/* Makes a folder and its parents in the step's open sandbox. `owner` may be NULL. */
int step_make_folder(struct step *step, const struct path *path, const char *owner,
		     struct error *err);
