/* Carries out the instructions that change settings and no files. */
#pragma once

#include "build/steps/step.h"

int step_env(struct build_step *step, struct error *err);
int step_user(struct build_step *step, struct error *err);
int step_onbuild(struct build_step *step, struct error *err);
int step_set_list(struct build_step *step,
		  struct error *err); /* SHELL, CMD, ENTRYPOINT and services */

/* Adds what an ARG declares to `arguments`. The request's value comes first, then the instruction's
 * default, and then the one in `globals`, which are the arguments from before the first FROM. */
int declare_arguments(const struct build_job *job, const struct instruction *instruction,
		      const struct expander *expander, const json_t *globals, json_t *arguments,
		      struct error *err);
