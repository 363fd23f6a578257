#include "build/flatten.h"

#include "build/cache.h"
#include "build/import.h"
#include "build/job_log.h"
#include "control/sandboxes/sandboxes.h"
#include "control/templates/images.h"

struct root_source {
	const struct build_job *job;
	const struct build_sandbox *sandbox;
};

static int produce_root(void *context, size_t index, const struct byte_sink *sink,
			struct error *err)
{
	const struct root_source *source = context;
	if (index)
		return import_put_resolver(sink, err); /* which a step may have replaced */
	scoped(file_link) link = { 0 };
	if (job_open_bare_files(source->job, source->sandbox, &link, err) < 0 ||
	    guest_pack(&link, "/", 0, err) < 0)
		return -1;
	return file_link_receive_data(&link, sink, err);
}

static void note_left_out(void *job, const struct file_info *info)
{
	job_log_line(job, "%.200s is a container engine's, and is left out", info->path.text);
}

static void warn_of_engine_data(struct build_job *job, const struct build_sandbox *sandbox)
{
	static const char *const names[] = { GUEST_ENGINE_FOLDERS };
	FOREACH(name, names) {
		scoped(file_link) link = { 0 }, bare = { 0 };
		struct path path = path_of("/var/lib/%s", *name);
		struct file_info seen, below;
		struct error err;
		if (job_open_files(job, sandbox, NULL, &link, &err) == 0 &&
		    job_open_bare_files(job, sandbox, &bare, &err) == 0 &&
		    guest_stat(&link, path.text, 0, &seen, &err) == 0 &&
		    guest_stat(&bare, path.text, 0, &below, &err) == 0 && seen.inode != below.inode)
			guest_list(&link, path.text, 1, note_left_out, job, &err);
	}
}

static int flatten(struct build_job *job, const struct build_sandbox_spec *plan,
		   struct build_sandbox *sandbox, struct image_state *state,
		   struct cache_entry flat, struct error *err)
{
	if ((!sandbox->spec && build_sandbox_open(sandbox, plan, &state->files, err) < 0) ||
	    images_make(
		    job->parts->images,
		    &(struct layer_feed){ 2, produce_root, &(struct root_source){ job, sandbox } },
		    &flat, err) < 0)
		return error_wrap(err, "write the image");
	warn_of_engine_data(job, sandbox);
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
	int cached = build_cache_look_up(job, &flat, err);
	if (cached > 0)
		state->files = flat;
	if (cached)
		return lesser(cached, 0);
	return flatten(job, &job->sandbox_spec, sandbox, state, flat, err);
}

/* The files are read from a copy, in which nothing runs to change them. */
int flatten_sandbox(struct build_job *job, struct image_state *state, struct error *err)
{
	struct build_sandbox_spec plan = job->sandbox_spec;
	scoped(sandbox) sandbox = { 0 };
	scoped(variant) variant = { 0 };
	scoped(build_sandbox) copy = { 0 };
	const struct cache_entry transient = { .owner = job->record.owner, .is_transient = true };
	state->files = transient;
	job_log_line(job, "saving %s", job->request.sandbox_id);
	if (sandboxes_get(job->parts->sandboxes, &plan.caller, job->request.sandbox_id, &sandbox,
			  err) < 0 ||
	    variant_find(job->parts->db, sandbox.template_digest.hex, &variant, err) < 0 ||
	    build_sandbox_snapshot(&plan, sandbox.id, false, &state->files, err) < 0)
		return -1;
	plan.size.disk_mib = sandbox.resolved.disk_mib;
	state->config = json_incref(variant.config);
	return flatten(job, &plan, &copy, state, transient, err);
}
