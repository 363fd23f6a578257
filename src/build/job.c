#include "build/job.h"

#include "build/admission.h"

int job_open_sandbox(struct build_job *job, struct build_sandbox *sandbox,
		     const struct cache_entry *from, struct error *err)
{
	if (admission_open_sandbox(job, &job->sandbox_spec, sandbox, from, err) < 0)
		return -1;
	strings_add(&job->sandbox_ids, "%s", sandbox->id);
	return 0;
}

int job_open_files(const struct build_job *job, const struct build_sandbox *sandbox,
		   const char *user, struct file_link *link, struct error *err)
{
	return file_link_open(link, job->parts->connections, &sandbox->spec->caller, sandbox->id,
			      user, err);
}

int job_open_bare_files(const struct build_job *job, const struct build_sandbox *sandbox,
			struct file_link *link, struct error *err)
{
	link->sees_bare_root = true;
	return job_open_files(job, sandbox, NULL, link, err);
}
