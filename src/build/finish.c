/* The end of a build: its files become one image, so that a create copies none of them, and its
 * services are started and saved with their memory. */
#include "build/job.h"
#include "control/sandboxes/sandboxes.h"
#include "control/templates/images.h"

#define READY_ASKED_EVERY 500
#define SETTLING_TIME SECONDS(1)

struct root_source {
	const struct job *job;
	const struct build_sandbox *sandbox;
};

static int produce_root(void *context, size_t index, const struct byte_sink *sink,
			struct error *err)
{
	const struct root_source *source = context;
	if (index)
		return import_put_resolver(sink, err); /* which a step may have replaced */
	scoped(file_link) link = { 0 };
	if (open_bare_files(source->job, source->sandbox, &link, err) < 0 ||
	    guest_pack(&link, "/", 0, err) < 0)
		return -1;
	return file_link_receive_data(&link, sink, err);
}

static void note_left_out(void *job, const struct file_info *info)
{
	job_say(job, "%.200s is a container engine's, and is left out", info->path.text);
}

static void warn_of_engine_data(struct job *job, const struct build_sandbox *sandbox)
{
	static const char *const names[] = { GUEST_ENGINE_FOLDERS };
	FOREACH(name, names) {
		scoped(file_link) link = { 0 }, bare = { 0 };
		struct path path = path_of("/var/lib/%s", *name);
		struct file_info seen, below;
		struct error err;
		if (open_files_as(job, sandbox, NULL, &link, &err) == 0 &&
		    open_bare_files(job, sandbox, &bare, &err) == 0 &&
		    guest_stat(&link, path.text, 0, &seen, &err) == 0 &&
		    guest_stat(&bare, path.text, 0, &below, &err) == 0 && seen.inode != below.inode)
			guest_list(&link, path.text, 1, note_left_out, job, &err);
	}
}

static int flatten(struct job *job, const struct build_sandbox_spec *plan,
		   struct build_sandbox *sandbox, struct state *state, struct cache_entry flat,
		   struct error *err)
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

int finish_flatten(struct job *job, struct build_sandbox *sandbox, struct state *state,
		   struct error *err)
{
	if (!state->files.snapshot_id[0])
		return 0;
	job_say(job, "writing the image");
	struct cache_entry flat = job_entry(job, json_pack("[so]", "flat", state_identity(state)));
	int cached = job_recall(job, &flat, err);
	if (cached > 0)
		state->files = flat;
	if (cached)
		return lesser(cached, 0);
	return flatten(job, &job->sandbox_spec, sandbox, state, flat, err);
}

/* The files are read from a copy, in which nothing runs to change them. */
int finish_save_sandbox(struct job *job, struct state *state, struct error *err)
{
	struct build_sandbox_spec plan = job->sandbox_spec;
	scoped(sandbox) sandbox = { 0 };
	scoped(variant) variant = { 0 };
	scoped(build_sandbox) copy = { 0 };
	const struct cache_entry transient = { .owner = job->record.owner, .is_transient = true };
	state->files = transient;
	job_say(job, "saving %s", job->request.sandbox_id);
	if (sandboxes_get(job->parts->sandboxes, &plan.caller, job->request.sandbox_id, &sandbox,
			  err) < 0 ||
	    variant_find(job->parts->db, sandbox.template_digest.hex, &variant, err) < 0 ||
	    build_sandbox_snapshot(&plan, sandbox.id, false, &state->files, err) < 0)
		return -1;
	plan.size.disk_mib = sandbox.resolved.disk_mib;
	state->config = json_incref(variant.config);
	return flatten(job, &plan, &copy, state, transient, err);
}

struct startup {
	struct job *job;
	const json_t *config, *services;
	struct build_sandbox sandbox;
	struct build_process processes[SERVICES_MAX];
	struct buffer last_check; /* its output */
};

static void startup_clear(struct startup *startup)
{
	build_sandbox_clear(&startup->sandbox);
	buffer_clear(&startup->last_check);
}

static const char *setting(const struct startup *startup, const json_t *service, const char *own,
			   const char *usual)
{
	if (json_get_text(service, own))
		return json_get_text(service, own);
	return json_get_text(startup->config, usual);
}

/* Without a command, it is the image's own. */
static int spawn(struct startup *startup, const json_t *service, const json_t *command,
		 struct build_process *process, struct error *err)
{
	scoped(process_spec) spec = { .cwd = setting(startup, service, "cwd", "workdir"),
				      .user = setting(startup, service, "user", "user") };
	const json_t *parts[] = { command,
				  command ? NULL : json_object_get(startup->config, "entrypoint"),
				  command ? NULL : json_object_get(startup->config, "cmd") };
	FOREACH(part, parts)
		if (*part)
			add_command(startup->config, *part, &spec.argv);
	if (!spec.argv.count)
		return error_set(
			err, ERR_INVALID,
			"there is no start command, and the image has no CMD or ENTRYPOINT");
	json_add_variables(json_object_get(startup->config, "env"), &spec.env);
	json_add_variables(json_object_get(service, "env"), &spec.env);
	return build_sandbox_spawn(&startup->sandbox, &spec, process, err);
}

/* One that ends well may have left a daemon behind. */
static int tend_services(struct startup *startup, size_t count, int64_t duration, struct error *err)
{
	struct byte_sink log = job_output(startup->job);
	for (struct build_process *process = startup->processes;
	     process < startup->processes + count; process++) {
		int64_t deadline = deadline_in(duration / (int64_t)count);
		if (build_sandbox_follow(&startup->sandbox, process, deadline, &log, err) < 0)
			return -1;
		if (process->has_ended && process->status)
			return error_set(err, ERR_PRECONDITION,
					 "the start command ended with status %d", process->status);
		if (!fiber_sleep(greater(deadline - now_ms(), 1)))
			return error_set(err, ERR_UNAVAILABLE, "interrupted");
	}
	return 0;
}

static int keep_start(void *buffer, struct bytes piece, struct error *err)
{
	if (((struct buffer *)buffer)->len < KIB(4))
		buffer_add(buffer, piece);
	return 0;
}

static int await_ready(struct startup *startup, size_t count, const json_t *service,
		       struct error *err)
{
	const json_t *command = json_object_get(service, "ready");
	if (!json_is_string(command))
		return tend_services(startup, count, SETTLING_TIME, err);
	job_say(startup->job, "waiting for: %s", json_string_value(command));
	struct build_process check = { .has_ended = true, .status = 1 };
	for (int64_t deadline = deadline_in(startup->job->request.ready_timeout_ms);
	     now_ms() < deadline;) {
		if (check.has_ended)
			buffer_drop(&startup->last_check, SIZE_MAX);
		if ((check.has_ended && spawn(startup, service, command, &check, err) < 0) ||
		    build_sandbox_follow(&startup->sandbox, &check, deadline_in(READY_ASKED_EVERY),
					 &(struct byte_sink){ keep_start, &startup->last_check },
					 err) < 0 ||
		    tend_services(startup, count, READY_ASKED_EVERY, err) < 0)
			return -1;
		if (check.has_ended)
			build_sandbox_kill(&startup->sandbox, &check);
		if (check.has_ended && !check.status)
			return 0;
	}
	struct byte_sink log = job_output(startup->job);
	log.put(log.context, buffer_bytes(&startup->last_check), err);
	return error_set(err, ERR_PRECONDITION, "the ready check did not pass in time");
}

int finish_start_services(struct job *job, struct variant *variant, struct error *err)
{
	const struct build_request *request = &job->request;
	if (request->start_command || request->ready_command)
		json_object_set_new(variant->config, "services",
				    json_pack("[{ss* ss*}]", "command", request->start_command,
					      "ready", request->ready_command));
	scoped(startup)
		startup = { job, variant->config, json_object_get(variant->config, "services") };
	size_t count = lesser(json_array_size(startup.services), SERVICES_MAX);
	if (!count)
		return 0;

	job_say(job, "starting its services");
	struct cache_entry saved = { .image = variant->image,
				     .owner = job->record.owner,
				     .is_transient = true };
	if (job_open_sandbox(job, &startup.sandbox, &saved, err) < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		const json_t *service = json_array_get(startup.services, i);
		if (spawn(&startup, service, json_object_get(service, "command"),
			  &startup.processes[i], err) < 0 ||
		    await_ready(&startup, i + 1, service, err) < 0)
			return -1;
	}
	for (size_t i = 0; i < count; i++)
		build_sandbox_detach(&startup.sandbox, &startup.processes[i]);
	if (build_sandbox_snapshot(&job->sandbox_spec, startup.sandbox.id, true, &saved, err) < 0)
		return -1;
	text_copy(variant->snapshot_id, saved.snapshot_id);
	variant->size = job->sandbox_spec.size;
	return 0;
}
