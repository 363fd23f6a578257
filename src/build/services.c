#include "build/services.h"

#include "build/image_state.h"
#include "build/job_log.h"

#define READY_ASKED_EVERY 500
#define SETTLING_TIME SECONDS(1)

struct startup {
	struct build_job *job;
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
			image_config_add_command(startup->config, *part, &spec.argv);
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
	struct byte_sink log = job_log_sink(startup->job);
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
	job_log_line(startup->job, "waiting for: %s", json_string_value(command));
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
	struct byte_sink log = job_log_sink(startup->job);
	log.put(log.context, buffer_bytes(&startup->last_check), err);
	return error_set(err, ERR_PRECONDITION, "the ready check did not pass in time");
}

int services_start(struct build_job *job, struct variant *variant, struct error *err)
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

	job_log_line(job, "starting its services");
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
