#include "build/steps/step.h"

#include "base/alloc.h"
#include "build/cache.h"
#include "build/flatten.h"

int stage_open(struct build_job *job, struct stage *stage, struct error *err)
{
	if (stage->sandbox.spec)
		return 0;
	return job_open_sandbox(job, &stage->sandbox, &stage->state.files, err);
}

/* On a hit, the result becomes the stage's files. Takes `inputs`. */
static enum cache_lookup look_up(struct build_step *step, json_t *inputs,
				 struct cache_entry *result, struct error *err)
{
	struct build_job *job = step->job;
	struct stage *stage = step->stage;
	json_t *all_inputs = json_pack("[o I i o]", image_state_identity(&stage->state),
				       (json_int_t)job->sandbox_spec.size.disk_mib,
				       (int)step->instruction->keyword, inputs);
	if (json_array_size(job->sandbox_spec.volume_mounts))
		json_array_append(all_inputs, job->sandbox_spec.volume_mounts);
	*result = build_cache_entry(job, all_inputs);
	enum cache_lookup lookup = build_cache_look_up(job, result, err);
	if (lookup == CACHE_HIT) {
		build_sandbox_clear(&stage->sandbox); /* it holds the files from before this step */
		stage->state.files = *result;
	}
	return lookup;
}

int step_change_files(struct build_step *step, json_t *inputs, file_changer *change, void *context,
		      struct error *err)
{
	struct stage *stage = step->stage;
	struct cache_entry result;
	enum cache_lookup lookup = look_up(step, inputs, &result, err);
	if (lookup != CACHE_MISS)
		return lookup == CACHE_HIT ? 0 : -1;
	if (stage_open(step->job, stage, err) < 0)
		return -1;
	step->job->stages.busy = &stage->sandbox;
	int changed = change(context, err);
	step->job->stages.busy = NULL;
	if (changed < 0)
		return -1;
	if (build_sandbox_snapshot(&step->job->sandbox_spec, stage->sandbox.id, false, &result,
				   err) < 0)
		return -1;
	stage->state.files = result;
	return 0;
}

struct copying {
	file_copier *copy;
	void *context;
};

static int copy_in_sandbox(void *context, struct error *err)
{
	const struct copying *copying = context;
	return copying->copy(copying->context, NULL, err);
}

static int copy_into_image(void *context, size_t index, const struct image_draft *draft,
			   struct error *err)
{
	const struct copying *copying = context;
	return copying->copy(copying->context, draft, err);
}

/* A RUN on a new image would first have to boot it, and without reflinks each step's image would be
 * a whole copy. */
static bool is_faster_without_sandbox(const struct build_step *step)
{
	return step->is_after_commands && images_share_blocks(step->job->parts->images);
}

int step_copy_files(struct build_step *step, json_t *inputs, file_copier *copy, void *context,
		    struct error *err)
{
	struct copying copying = { copy, context };
	if (!is_faster_without_sandbox(step))
		return step_change_files(step, inputs, copy_in_sandbox, &copying, err);

	struct stage *stage = step->stage;
	struct cache_entry result;
	enum cache_lookup lookup = look_up(step, json_pack("[s o]", "image", inputs), &result, err);
	if (lookup != CACHE_MISS)
		return lookup == CACHE_HIT ? 0 : -1;
	if (flatten_stage(step->job, &stage->sandbox, &stage->state, err) < 0)
		return -1;
	build_sandbox_clear(&stage->sandbox);
	const struct layer_feed layers = {
		.base = &stage->state.files.image,
		.kind = LAYER_OF_COPIES,
		.end = 1,
		.produce = copy_into_image,
		.context = &copying,
	};
	if (images_make(step->job->parts->images, &layers, &result, err) < 0)
		return -1;
	stage->state.files = result;
	return 0;
}

int step_path(const struct build_step *step, const char *path, struct path *absolute,
	      struct error *err)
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

int step_read_switch(const struct build_step *step, const char *name, bool *is_on,
		     struct error *err)
{
	const char *written = instruction_flag(step->instruction, name);
	if (!written)
		return 0;
	auto_free char *value = word_expand(*written ? written : "true", &step->expander, err);
	if (!value)
		return -1;
	if (!word_to_bool(value, is_on))
		return error_set(err, ERR_INVALID, "--%s must be true or false", name);
	return 0;
}
