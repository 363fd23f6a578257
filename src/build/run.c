#include "build/run.h"

#include <strings.h>

#include "base/alloc.h"
#include "build/copy.h"
#include "build/job_log.h"

#define SCRIPT GUEST_MEMORY_FOLDER "/script"

struct run {
	struct step *step;
	struct process_spec spec;
	const char *script;          /* to be executed as a file */
	struct strings secret_files; /* which are removed when the command has ended */
};

static void run_clear(struct run *run)
{
	process_spec_clear(&run->spec);
	strings_clear(&run->secret_files);
}

static int write_file(const struct build_job *job, const struct build_sandbox *sandbox,
		      const char *path, const char *text, int mode, struct error *err)
{
	scoped(file_link) link = { 0 };
	struct bytes rest = bytes_of_text(text);
	struct byte_source data = source_of_bytes(&rest);
	if (job_open_files(job, sandbox, NULL, &link, err) < 0)
		return -1;
	return guest_write(&link, path, MAKE_PARENTS, mode, &data, &(struct file_info){ 0 }, err);
}

static json_t *parse_mount(const char *mount)
{
	json_t *options = json_pack("{ss}", "type", "bind");
	auto_free char *copy = xstrdup(mount);
	char *rest = copy;
	while (rest) {
		char *value = strsep(&rest, ",");
		const char *name = strsep(&value, "=");
		if (text_among(name, STRINGS("dst", "destination")))
			name = "target";
		json_object_set_new(options, name, json_text(value ? value : "true"));
	}
	return options;
}

/* The value of the last NAME=VALUE whose name is `id` in any case, or NULL. */
static const char *find_placeholder(const struct strings *placeholders, const char *id)
{
	size_t length = strlen(id);
	for (size_t i = placeholders->count; i-- > 0;) {
		const char *pair = placeholders->items[i];
		if (strncasecmp(pair, id, length) == 0 && pair[length] == '=')
			return pair + length + 1;
	}
	return NULL;
}

/* A secret mount holds the secret's placeholder, as the variable of the same name does. */
static int mount_secret(struct run *run, const json_t *options, struct error *err)
{
	const struct build_sandbox *sandbox = &run->step->stage->sandbox;
	const char *id = json_get_text(options, "id");
	if (!id)
		return error_set(err, ERR_INVALID, "RUN --mount=type=secret needs an id");

	const char *target = json_get_text(options, "target");
	struct path usual = path_of("/run/secrets/%s", id);
	struct path path;
	scoped(strings) placeholders = { 0 };
	if (step_path(run->step, target ? target : usual.text, &path, err) < 0 ||
	    egress_contexts_add_placeholders(sandbox->spec->all->egress, sandbox->id, &placeholders,
					     err) < 0)
		return -1;
	if (!text_after(path.text, "/run/"))
		return error_set(err, ERR_INVALID,
				 "RUN --mount=type=secret is supported only under /run");

	const char *value = find_placeholder(&placeholders, id);
	if (!value && text_equal(json_get_text(options, "required"), "true"))
		return error_set(err, ERR_PRECONDITION, "the build has no secret %.100s", id);
	if (!value)
		return 0;
	const char *variable = json_get_text(options, "env");
	if (variable)
		strings_add(&run->spec.env, "%s=%s", variable, value);
	strings_add(&run->secret_files, "%s", path.text);
	return write_file(run->step->job, sandbox, path.text, value, 0444, err);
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

static int remove_file(const struct step *step, const char *path, struct error *err)
{
	scoped(file_link) link = { 0 };
	if (job_open_bare_files(step->job, &step->stage->sandbox, &link, err) < 0)
		return -1;
	return guest_remove(&link, path, 0, err);
}

static int remove_secret_files(const struct run *run, struct error *err)
{
	for (size_t i = 0; i < run->secret_files.count; i++)
		if (remove_file(run->step, run->secret_files.items[i], err) < 0 &&
		    err->kind != ERR_NOT_FOUND)
			return -1;
	return 0;
}

static int mount_one(struct run *run, const char *flag, struct error *err)
{
	json_auto_t *options = parse_mount(flag);
	const char *type = json_get_text(options, "type");
	if (text_equal(type, "cache"))
		return mount_cache(run, options, err);
	if (text_equal(type, "secret"))
		return mount_secret(run, options, err);
	return error_set(err, ERR_INVALID, "RUN --mount=type=%.40s is not supported", type);
}

static int mount_all(struct run *run, struct error *err)
{
	const json_t *mounts = json_object_get(run->step->instruction->flags, "mount");
	for (size_t i = 0; i < json_array_size(mounts); i++)
		if (mount_one(run, json_string_value(json_array_get(mounts, i)), err) < 0)
			return -1;
	return 0;
}

static int execute(void *context, struct error *err)
{
	struct run *run = context;
	struct build_job *job = run->step->job;
	struct build_sandbox *sandbox = &run->step->stage->sandbox;
	if (mount_all(run, err) < 0)
		return -1;
	if (run->script && write_file(job, sandbox, SCRIPT, run->script, 0755, err) < 0)
		return -1;

	struct byte_sink log = job_log_sink(job);
	struct build_process process;
	if (build_sandbox_spawn(sandbox, &run->spec, &process, err) < 0 ||
	    build_sandbox_follow(sandbox, &process, NEVER, &log, err) < 0)
		return -1;
	build_sandbox_kill(sandbox, &process); /* whatever it has left in the background */
	if (process.status)
		return error_set(err, ERR_PRECONDITION, "the command ended with status %d%s",
				 process.status, process.oom_killed ? ", out of memory" : "");
	return remove_secret_files(run, err);
}

/* The command as an array of arguments, or as a string for the shell. A heredoc that stands alone
 * is the command itself, and becomes `run->script` if it names its interpreter. */
static json_t *read_command(struct run *run)
{
	const struct instruction *instruction = run->step->instruction;
	const json_t *heredocs = instruction->heredocs;
	if (instruction->list)
		return json_incref(instruction->list);
	const char *first = json_get_text(json_array_get(heredocs, 0), "text");
	if (!first)
		return json_text(instruction->rest);

	bool is_alone = text_after(instruction->rest, "<<") && !strpbrk(instruction->rest, " \t");
	if (is_alone && text_after(first, "#!")) {
		run->script = first;
		return json_pack("[s]", SCRIPT);
	}
	if (is_alone)
		return json_text(first);

	scoped(buffer) text = { 0 };
	buffer_printf(&text, "%s\n", instruction->rest);
	for (size_t i = 0; i < json_array_size(heredocs); i++)
		buffer_add_text(&text, json_get_text(json_array_get(heredocs, i), "raw"));
	return json_text(buffer_text(&text));
}

int step_run(struct step *step, struct error *err)
{
	const json_t *config = step->stage->state.config;
	const char *workdir = json_get_text(config, "workdir");
	if (!workdir && !step->instruction->home)
		workdir = "/";
	const char *user = instruction_flag(step->instruction, "user");
	if (!user)
		user = json_get_text(config, "user");

	scoped(run) run = { step, { .cwd = workdir, .user = user } };
	json_auto_t *command = read_command(&run);
	image_config_add_command(config, command, &run.spec.argv);
	if (!run.spec.argv.count)
		return error_set(err, ERR_INVALID, "RUN has no command");
	json_add_variables((json_t *)step->expander.variables, &run.spec.env);
	json_t *inputs = json_pack("[O s? O? O O s? s?]", command, run.script,
				   json_object_get(config, "shell"), step->expander.variables,
				   step->instruction->flags, run.spec.cwd, run.spec.user);
	return step_change_files(step, inputs, execute, &run, err);
}
