#include "build/steps/run.h"

#include "base/alloc.h"
#include "build/job_log.h"
#include "build/steps/mounts.h"
#include "control/sandboxes/execution/workflows.h"

#define SCRIPT GUEST_MEMORY_FOLDER "/script"

struct run {
	struct build_step *step;
	struct process_spec spec;
	const char *script; /* to be executed as a file */
	struct mounts mounts;
};

static void run_clear(struct run *run)
{
	process_spec_clear(&run->spec);
	mounts_clear(&run->mounts);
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

static int run_command(struct run *run, struct build_process *process, struct error *err)
{
	struct build_sandbox *sandbox = &run->step->stage->sandbox;
	struct byte_sink log = job_log_sink(run->step->job);
	if (build_sandbox_spawn(sandbox, &run->spec, process, err) < 0 ||
	    build_sandbox_follow(sandbox, process, NEVER, &log, err) < 0)
		return -1;
	build_sandbox_kill(sandbox, process); /* whatever it has left in the background */
	return 0;
}

static int set_policy(const struct build_step *step, json_t *policy, struct error *err)
{
	const struct build_job *job = step->job;
	const struct sandbox_update update = { .network_policy = policy };
	return workflow_update(job->parts->sandboxes, &job->sandbox_spec.caller,
			       step->stage->sandbox.id, &update, err);
}

/* The gateway enforces --network=none, so the command cannot undo it. */
static int run_offline(struct run *run, struct build_process *process, struct error *err)
{
	json_auto_t *nothing_allowed = json_object();
	json_auto_t *usual = policies_without_wording(run->step->job->sandbox_spec.network_policy);
	job_log_line(run->step->job, "this command may reach no host");
	if (set_policy(run->step, nothing_allowed, err) < 0 || run_command(run, process, err) < 0)
		return -1;
	return set_policy(run->step, usual, err);
}

static bool is_offline(const struct instruction *instruction)
{
	auto_free char *network = word_unquote(instruction_flag(instruction, "network") ?: "");
	return text_equal(network, "none");
}

static int execute(void *context, struct error *err)
{
	struct run *run = context;
	struct build_step *step = run->step;
	if (mounts_attach(&run->mounts, &run->spec.env, err) < 0)
		return -1;
	if (run->script &&
	    write_file(step->job, &step->stage->sandbox, SCRIPT, run->script, 0755, err) < 0)
		return -1;

	struct build_process process;
	int result = is_offline(step->instruction) ? run_offline(run, &process, err)
						   : run_command(run, &process, err);
	if (result < 0)
		return -1;
	/* What a failed command has put into its caches is kept too, and its failure is the error.
	 */
	result = mounts_detach(&run->mounts, err);
	if (process.status)
		return error_set(
			err, ERR_PRECONDITION, "the command ended with status %d%s", process.status,
			process.oom_killed ? ", out of memory: build with a larger --memory" : "");
	return result;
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

int step_run(struct build_step *step, struct error *err)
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
	json_auto_t *inputs = json_pack("[O s? O? O O s? s?]", command, run.script,
					json_object_get(config, "shell"), step->expander.variables,
					step->instruction->flags, run.spec.cwd, run.spec.user);
	if (mounts_read(&run.mounts, step, inputs, err) < 0 ||
	    step_change_files(step, json_incref(inputs), execute, &run, err) < 0)
		return -1;
	if (run.mounts.are_stuck)
		build_sandbox_clear(&step->stage->sandbox);
	return 0;
}
