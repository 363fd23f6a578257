/* Opens a build's sandbox, and waits while its organisation's quota or the node has no room. */
#pragma once

#include "build/job.h"

/* It closes the idle sandboxes of the job's stages before it waits. */
int admission_open_sandbox(struct build_job *job, const struct build_sandbox_spec *spec,
			   struct build_sandbox *sandbox, const struct cache_entry *from,
			   struct error *err);
