/* The last step of a build: starts the template's services, waits until they are ready, and saves
 * them with their memory, so that each sandbox begins with them running. */
#pragma once

#include "build/job.h"

/* Gives the variant its snapshot. Does nothing if the variant has no services. */
int services_start(struct build_job *job, struct variant *variant, struct error *err);
