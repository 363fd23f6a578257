#include "build/flatten.h"

#include "build/admission.h"
#include "build/cache.h"
#include "build/import.h"
#include "build/job_log.h"
#include "control/sandboxes/sandboxes.h"
#include "control/templates/images.h"

struct root_source {
	const struct build_job *job;
	const struct build_sandbox *sandbox;
};

/* The first layer is what the sandbox has changed in its image. The second puts back the resolver's
 * file, which a step may have replaced. */
static int produce_layer(void *context, size_t index, const struct image_draft *draft,
			 struct error *err)
{
	const struct byte_sink *sink = &draft->sink;
	const struct root_source *source = context;
	if (index > 0)
		return import_put_resolver(sink, err);
	scoped(file_link) link = { 0 };
	if (job_open_files(source->job, source->sandbox, NULL, &link, err) < 0)
		return -1;
	if (guest_pack_upper(&link, err) < 0)
		return -1;
	return file_link_receive_data(&link, sink, err);
}

/* Replaces the state's files by the image `flat`, which is made of them. */
static int flatten(struct build_job *job, const struct build_sandbox_spec *spec,
		   struct build_sandbox *sandbox, struct image_state *state,
		   struct cache_entry flat, struct error *err)
{
	/* An init's services would go on writing. In a new sandbox, only a command starts them. */
	if (json_object_get(state->config, "init"))
		build_sandbox_clear(sandbox);
	if (!sandbox->spec && admission_open_sandbox(job, spec, sandbox, &state->files, err) < 0)
		return error_wrap(err, "write the image");
	struct root_source source = { job, sandbox };
	const struct layer_feed layers = {
		.base = &state->files.image,
		.kind = LAYER_OF_CHANGES,
		.end = 2,
		.produce = produce_layer,
		.context = &source,
	};
	if (images_make(job->parts->images, &layers, &flat, err) < 0)
		return error_wrap(err, "write the image");
	state->files = flat;
	return 0;
}

int flatten_stage(struct build_job *job, struct build_sandbox *sandbox, struct image_state *state,
		  struct error *err)
{
	if (!state->files.snapshot_id[0])
		return 0;
	job_log_line(job, "writing the image");
	struct cache_entry flat =
		build_cache_entry(job, json_pack("[so]", "flat", image_state_identity(state)));
	enum cache_lookup lookup = build_cache_look_up(job, &flat, err);
	if (lookup == CACHE_FAILED)
		return -1;
	if (lookup == CACHE_MISS)
		return flatten(job, &job->sandbox_spec, sandbox, state, flat, err);
	state->files = flat;
	return 0;
}

/* The files are read from a copy, in which nothing runs to change them. The copy boots afresh,
 * so it has this release's agent whatever the sandbox has. */
int flatten_sandbox(struct build_job *job, struct image_state *state, struct error *err)
{
	struct build_sandbox_spec spec = job->sandbox_spec;
	scoped(sandbox) sandbox = { 0 };
	scoped(variant) variant = { 0 };
	scoped(build_sandbox) copy = { 0 };
	const struct cache_entry transient = { .owner = job->record.owner, .is_transient = true };
	state->files = transient;
	job_log_line(job, "saving %s", job->request.sandbox_id);
	if (sandboxes_get(job->parts->sandboxes, &spec.caller, job->request.sandbox_id, &sandbox,
			  err) < 0 ||
	    variant_find(job->parts->db, sandbox.template_digest.hex, &variant, err) < 0 ||
	    build_sandbox_snapshot(&spec, sandbox.id, false, &state->files, err) < 0)
		return -1;
	spec.size.disk_mib = sandbox.resolved.disk_mib;
	state->config = json_incref(variant.config);
	return flatten(job, &spec, &copy, state, transient, err);
}
