/* RUN. */
#include <strings.h>

#include "base/alloc.h"
#include "build/job_log.h"
#include "build/step.h"

#define SCRIPT GUEST_MEMORY_FOLDER "/script"

struct run {
	struct step *step;
	struct process_spec spec;
	const char *script;  /* to be executed as a file */
	struct strings lent; /* files that go when it ends */
};

static void run_clear(struct run *run)
{
	process_spec_clear(&run->spec);
	strings_clear(&run->lent);
}

static int lend_file(const struct build_job *job, const struct build_sandbox *sandbox,
		     const char *path, const char *text, int mode, struct error *err)
{
	scoped(file_link) link = { 0 };
	struct bytes rest = bytes_of_text(text);
	struct byte_source data = source_of_bytes(&rest);
	if (job_open_files(job, sandbox, NULL, &link, err) < 0)
		return -1;
	return guest_write(&link, path, MAKE_PARENTS, mode, &data, &(struct file_info){ 0 }, err);
}

static json_t *options_of(const char *mount)
{
	json_t *options = json_pack("{ss}", "type", "bind");
	auto_free char *copy = xstrdup(mount);
	for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
		const char *name = strsep(&value, "=");
		json_object_set_new(
			options, text_among(name, STRINGS("dst", "destination")) ? "target" : name,
			json_text(value ? value : "true"));
	}
	return options;
}

/* The command gets the placeholder, as it does in the variable of that name. */
static int mount_secret(struct run *run, const json_t *options, struct error *err)
{
	const struct build_sandbox *sandbox = &run->step->stage->sandbox;
	const char *id = json_get_text(options, "id"), *variable = json_get_text(options, "env"),
		   *target = json_get_text(options, "target"), *value = NULL;
	scoped(strings) placeholders = { 0 };
	struct path path;
	if (!id)
		return error_set(err, ERR_INVALID, "RUN --mount=type=secret needs an id");
	if (step_path(run->step, target ? target : path_of("/run/secrets/%s", id).text, &path,
		      err) < 0 ||
	    egress_contexts_add_placeholders(sandbox->spec->all->egress, sandbox->id, &placeholders,
					     err) < 0)
		return -1;
	if (!text_after(path.text, "/run/"))
		return error_set(err, ERR_INVALID,
				 "RUN --mount=type=secret is supported only under /run");
	for (size_t i = 0; i < placeholders.count; i++)
		if (strncasecmp(placeholders.items[i], id, strlen(id)) == 0 &&
		    placeholders.items[i][strlen(id)] == '=')
			value = placeholders.items[i] + strlen(id) + 1;
	if (!value) {
		if (text_equal(json_get_text(options, "required"), "true"))
			return error_set(err, ERR_PRECONDITION, "the build has no secret %.100s",
					 id);
		return 0;
	}
	if (variable)
		strings_add(&run->spec.env, "%s=%s", variable, value);
	strings_add(&run->lent, "%s", path.text);
	return lend_file(run->step->job, sandbox, path.text, value, 0444, err);
}

static int mount_cache(struct run *run, const json_t *options, struct error *err)
{
	const char *written = json_get_text(options, "target");
	auto_free char *target = word_expand(written ? written : "", &run->step->expander, err);
	struct path path;
	job_log_line(run->step->job,
		     "there are no cache mounts: what is written there stays in the image");
	if (!target || step_path(run->step, target, &path, err) < 0)
		return -1;
	return step_make_folder(run->step, &path, run->spec.user, err);
}

static int take_back_files(const struct run *run, struct error *err)
{
	for (size_t i = 0; i < run->lent.count; i++) {
		scoped(file_link) link = { 0 };
		if ((job_open_bare_files(run->step->job, &run->step->stage->sandbox, &link, err) <
			     0 ||
		     guest_remove(&link, run->lent.items[i], 0, err) < 0) &&
		    err->kind != ERR_NOT_FOUND)
			return -1;
	}
	return 0;
}

static int mount_all(struct run *run, struct error *err)
{
	const json_t *mounts = json_object_get(run->step->instruction->flags, "mount");
	for (size_t i = 0; i < json_array_size(mounts); i++) {
		json_auto_t *options = options_of(json_string_value(json_array_get(mounts, i)));
		const char *type = json_get_text(options, "type");
		if (!text_among(type, STRINGS("cache", "secret")))
			return error_set(err, ERR_INVALID,
					 "RUN --mount=type=%.40s is not supported", type);
		if ((text_equal(type, "cache") ? mount_cache : mount_secret)(run, options, err) < 0)
			return -1;
	}
	return 0;
}

static int execute(void *context, struct error *err)
{
	struct run *run = context;
	struct build_sandbox *sandbox = &run->step->stage->sandbox;
	struct byte_sink log = job_log_sink(run->step->job);
	struct build_process process;
	if (mount_all(run, err) < 0 ||
	    (run->script &&
	     lend_file(run->step->job, sandbox, SCRIPT, run->script, 0755, err) < 0) ||
	    build_sandbox_spawn(sandbox, &run->spec, &process, err) < 0 ||
	    build_sandbox_follow(sandbox, &process, NEVER, &log, err) < 0)
		return -1;
	build_sandbox_kill(sandbox, &process); /* what it has left in the background */
	if (!process.status)
		return take_back_files(run, err);
	return error_set(err, ERR_PRECONDITION, "the command ended with status %d%s",
			 process.status, process.oom_killed ? ", out of memory" : "");
}

/* A heredoc by itself is the script. Otherwise the shell gets it as it was written. */
static json_t *command_of(struct run *run)
{
	const struct instruction *instruction = run->step->instruction;
	const char *first = json_get_text(json_array_get(instruction->heredocs, 0), "text");
	bool is_alone =
		first && text_after(instruction->rest, "<<") && !strpbrk(instruction->rest, " \t");
	run->script = is_alone && text_after(first, "#!") ? first : NULL;
	if (instruction->list || is_alone) {
		if (instruction->list)
			return json_incref(instruction->list);
		if (run->script)
			return json_pack("[s]", SCRIPT);
		return json_text(first);
	}
	scoped(buffer) text = { 0 };
	buffer_printf(&text, "%s%s", instruction->rest, first ? "\n" : "");
	for (size_t i = 0; i < json_array_size(instruction->heredocs); i++)
		buffer_add_text(&text,
				json_get_text(json_array_get(instruction->heredocs, i), "raw"));
	return json_text(buffer_text(&text));
}

int step_run(struct step *step, struct error *err)
{
	const json_t *config = step->stage->state.config;
	const char *workdir = json_get_text(config, "workdir"),
		   *user = instruction_flag(step->instruction, "user");
	scoped(run) run = { step,
			    { .cwd = workdir || step->instruction->home ? workdir : "/",
			      .user = user ? user : json_get_text(config, "user") } };
	json_auto_t *command = command_of(&run);
	image_config_add_command(config, command, &run.spec.argv);
	if (!run.spec.argv.count)
		return error_set(err, ERR_INVALID, "RUN has no command");
	json_add_variables((json_t *)step->expander.variables, &run.spec.env);
	json_t *inputs = json_pack("[O s? O? O O s? s?]", command, run.script,
				   json_object_get(config, "shell"), step->expander.variables,
				   step->instruction->flags, run.spec.cwd, run.spec.user);
	return step_change_files(step, inputs, execute, &run, err);
}
