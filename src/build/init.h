/* Decides whether a template's sandboxes boot an init of the image's, such as systemd, and names
 * it in the image, where the guest's agent looks at each boot. */
#pragma once

#include "build/image_state.h"
#include "build/job.h"

/* A command that runs the init leaves the settings and the job's request, and becomes `init`. */
int init_settle(struct build_job *job, struct image_state *state, struct error *err);
