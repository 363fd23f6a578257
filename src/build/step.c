#include "build/step.h"

#include "base/alloc.h"
#include "build/cache.h"

int stage_open(struct build_job *job, struct stage *stage, struct error *err)
{
	if (stage->sandbox.spec)
		return 0;
	return job_open_sandbox(job, &stage->sandbox, &stage->state.files, err);
}

int step_change_files(struct step *step, json_t *inputs, file_changer *change, void *context,
		      struct error *err)
{
	struct build_job *job = step->job;
	struct stage *stage = step->stage;
	json_t *all_inputs = json_pack("[o I i o]", image_state_identity(&stage->state),
				       (json_int_t)job->sandbox_spec.size.disk_mib,
				       (int)step->instruction->keyword, inputs);
	struct cache_entry result = build_cache_entry(job, all_inputs);
	switch (build_cache_look_up(job, &result, err)) {
	case CACHE_FAILED:
		return -1;
	case CACHE_HIT:
		build_sandbox_clear(&stage->sandbox); /* it holds the files from before this step */
		break;
	case CACHE_MISS:
		if (stage_open(job, stage, err) < 0 || change(context, err) < 0 ||
		    build_sandbox_snapshot(&job->sandbox_spec, stage->sandbox.id, false, &result,
					   err) < 0)
			return -1;
		break;
	}
	stage->state.files = result;
	return 0;
}

int step_path(const struct step *step, const char *path, struct path *absolute, struct error *err)
{
	const char *workdir = json_get_text(step->stage->state.config, "workdir");
	if (!workdir)
		workdir = step->instruction->home;
	if (!workdir || path[0] == '/')
		workdir = "";
	auto_free char *joined = xformat("%s/%s", workdir, path);
	char normal[TAR_NAME_MAX];
	if (!bundle_resolve(NULL, joined, normal) || !text_print(absolute->text, "/%s", normal))
		return error_set(err, ERR_INVALID, "a path is too long");
	return 0;
}
