#include "build/services.h"

#include "build/image_state.h"
#include "build/job_log.h"

#define READY_CHECKED_EVERY 500
#define STARTUP_GRACE SECONDS(1) /* for a service without a ready check */
#define CHECK_OUTPUT_KEPT KIB(4)

struct startup {
	struct build_job *job;
	const json_t *config, *services;
	struct build_sandbox sandbox;
	struct build_process processes[SERVICES_MAX];
	size_t started;
	struct buffer check_output; /* of the latest ready check */
};

static void startup_clear(struct startup *startup)
{
	build_sandbox_clear(&startup->sandbox);
	buffer_clear(&startup->check_output);
}

static const char *setting(const struct startup *startup, const json_t *service,
			   const char *service_key, const char *image_key)
{
	const char *own = json_get_text(service, service_key);
	return own ? own : json_get_text(startup->config, image_key);
}

static void add_image_command(const json_t *config, struct strings *argv)
{
	const json_t *entrypoint = json_object_get(config, "entrypoint");
	const json_t *cmd = json_object_get(config, "cmd");
	if (entrypoint)
		image_config_add_command(config, entrypoint, argv);
	if (cmd)
		image_config_add_command(config, cmd, argv);
}

/* Runs a command with a service's settings. A NULL command means the image's own. */
static int spawn(struct startup *startup, const json_t *service, const json_t *command,
		 struct build_process *process, struct error *err)
{
	scoped(process_spec) spec = {
		.cwd = setting(startup, service, "cwd", "workdir"),
		.user = setting(startup, service, "user", "user"),
	};
	if (command)
		image_config_add_command(startup->config, command, &spec.argv);
	else
		add_image_command(startup->config, &spec.argv);
	if (!spec.argv.count)
		return error_set(
			err, ERR_INVALID,
			"there is no start command, and the image has no CMD or ENTRYPOINT");
	json_add_variables(json_object_get(startup->config, "env"), &spec.env);
	json_add_variables(json_object_get(service, "env"), &spec.env);
	return build_sandbox_spawn(&startup->sandbox, &spec, process, err);
}

/* Logs the output of the started services for a while, and fails if one of them does. A service
 * that exits with 0 is fine, because it may have left a daemon behind. */
static int watch_services(struct startup *startup, int64_t duration, struct error *err)
{
	struct byte_sink log = job_log_sink(startup->job);
	for (size_t i = 0; i < startup->started; i++) {
		struct build_process *process = &startup->processes[i];
		int64_t deadline = deadline_in(duration / (int64_t)startup->started);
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

static int keep_check_output(void *context, struct bytes piece, struct error *err)
{
	struct buffer *output = context;
	if (output->len < CHECK_OUTPUT_KEPT)
		buffer_add(output, piece);
	return 0;
}

/* Repeats the service's ready check until it passes. */
static int await_ready(struct startup *startup, const json_t *service, struct error *err)
{
	const json_t *command = json_object_get(service, "ready");
	if (!json_is_string(command))
		return watch_services(startup, STARTUP_GRACE, err);
	job_log_line(startup->job, "waiting for: %s", json_string_value(command));

	struct byte_sink output = { keep_check_output, &startup->check_output };
	struct build_process check = { .has_ended = true, .status = 1 };
	int64_t deadline = deadline_in(startup->job->request.ready_timeout_ms);
	while (now_ms() < deadline) {
		if (check.has_ended) {
			buffer_drop(&startup->check_output, SIZE_MAX);
			if (spawn(startup, service, command, &check, err) < 0)
				return -1;
		}
		int64_t round_ends = deadline_in(READY_CHECKED_EVERY);
		if (build_sandbox_follow(&startup->sandbox, &check, round_ends, &output, err) < 0 ||
		    watch_services(startup, READY_CHECKED_EVERY, err) < 0)
			return -1;
		if (!check.has_ended)
			continue;
		build_sandbox_kill(&startup->sandbox, &check);
		if (check.status == 0)
			return 0;
	}
	struct byte_sink log = job_log_sink(startup->job);
	log.put(log.context, buffer_bytes(&startup->check_output), err);
	return error_set(err, ERR_PRECONDITION, "the ready check did not pass in time");
}

static int start_next_service(struct startup *startup, struct error *err)
{
	const json_t *service = json_array_get(startup->services, startup->started);
	const json_t *command = json_object_get(service, "command");
	if (spawn(startup, service, command, &startup->processes[startup->started], err) < 0)
		return -1;
	startup->started++;
	return await_ready(startup, service, err);
}

int services_start(struct build_job *job, struct variant *variant, struct error *err)
{
	const struct build_request *request = &job->request;
	if (request->start_command || request->ready_command) {
		json_t *requested = json_pack("[{ss* ss*}]", "command", request->start_command,
					      "ready", request->ready_command);
		json_object_set_new(variant->config, "services", requested);
	}
	const json_t *services = json_object_get(variant->config, "services");
	size_t count = lesser(json_array_size(services), SERVICES_MAX);
	if (!count)
		return 0;

	job_log_line(job, "starting its services");
	/* The template's sandboxes will not have the build's volumes, so no service may rely on
	 * them. */
	job->sandbox_spec.volume_mounts = NULL;
	scoped(startup) startup = { job, variant->config, services };
	struct cache_entry saved = {
		.image = variant->image,
		.owner = job->record.owner,
		.is_transient = true,
	};
	if (job_open_sandbox(job, &startup.sandbox, &saved, err) < 0)
		return -1;
	while (startup.started < count)
		if (start_next_service(&startup, err) < 0)
			return -1;

	for (size_t i = 0; i < count; i++)
		build_sandbox_detach(&startup.sandbox, &startup.processes[i]);
	if (build_sandbox_snapshot(&job->sandbox_spec, startup.sandbox.id, true, &saved, err) < 0)
		return -1;
	text_copy(variant->snapshot_id, saved.snapshot_id);
	variant->size = job->sandbox_spec.size;
	return 0;
}
