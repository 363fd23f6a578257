/* Works through a plan: the stages that its target needs, and each of their instructions. */
#pragma once

#include "build/image_state.h"
#include "build/job.h"

/* `state` receives the target stage, flattened. */
int stages_build(struct build_job *job, struct image_state *state, struct error *err);
