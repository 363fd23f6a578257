/* Reports which hosts a build's network policy has refused. The tools in a build show a refusal
 * only as a name that does not resolve or a connection that breaks. */
#pragma once

#include "build/job.h"

/* Reads the refusals from the audit log into the build's log and record. */
void refusals_record(struct build_job *job);

/* Appends the recorded hosts to the error of a failed build. */
void refusals_add_to_error(const struct build_job *job, struct error *err);
