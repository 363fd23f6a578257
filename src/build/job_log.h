/* A build's log. It is kept in memory for callers who follow it, and saved to the database so that
 * it outlasts a restart. */
#pragma once

#include "build/job.h"

/* Adds a line of Airlock's own, which "==>" sets apart from the output of commands. */
PRINTF(2, 3) void job_log_line(struct build_job *job, const char *format, ...);
struct byte_sink job_log_sink(struct build_job *job); /* for the output of commands */

/* The log in memory, without a last character that is not whole yet. */
struct bytes job_log_text(const struct build_job *job);
int64_t job_log_end(const struct build_job *job); /* the offset at which that text ends */

void job_log_save(const struct build_job *job); /* the job may be freed while this waits */
void job_log_keep_saving(void *job); /* a task's body, which runs until it is interrupted */
