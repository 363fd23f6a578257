/* Lays what a snapshot has changed over its image, which gives one image, so that a create has none
 * of them to copy. */
#pragma once

#include "build/image_state.h"
#include "build/job.h"

/* `sandbox` is open on the state's files, or is opened if that is needed. */
int flatten_stage(struct build_job *job, struct build_sandbox *sandbox, struct image_state *state,
		  struct error *err);

/* Makes an image of the sandbox that the build's request names. */
int flatten_sandbox(struct build_job *job, struct image_state *state, struct error *err);
