/* run, exec and shell. */
#include <unistd.h>

#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/repo/upload.h"
#include "cli/requests/connect.h"
#include "cli/requests/execution.h"
#include "cli/requests/refusals.h"
#include "cli/requests/sandboxes.h"
#include "cli/requests/templates.h"
#include "command/print.h"

#define EXIT_STATUSES                                                                          \
	"\nThe exit status is the command's; or 124 if it timed out, 125 if Airlock failed,\n" \
	"126 if it could not be run and 127 if it was not found.\n"                            \
	"Ctrl-C is passed on; the third one kills."

// clang-format off
#define COMMAND_FLAGS(flags) FLAGS( \
	{ "interactive", 'i', NULL, "Pass standard input on", \
	  .on = &(flags).console.forward_stdin }, \
	{ "tty", 't', NULL, "Give it a terminal; Enter ~ . detaches", .on = &(flags).tty }, \
	{ "workdir", 'w', "DIR", "Where to run (default: the sandbox's folder)", \
	  .text = &(flags).cwd }, \
	{ "user", 'u', "USER", "Whom to run as (default: root)", .text = &(flags).user }, \
	{ "timeout", 0, "TIME", "Kill it after this long, such as 30s or 5m", \
	  .text = &(flags).timeout }, \
	{ "json", 0, NULL, "Print the stream's events, one a line", \
	  .on = &(flags).console.json })
// clang-format on

#define ENV_FLAG(flags)                                                         \
	FLAGS({ "env", 'e', "NAME[=VALUE]", "Set a variable, or pass yours on", \
		.list = &(flags).env })

int shell_main(char **argv)
{
	scoped(command_flags)
		flags = { .tty = isatty(STDIN_FILENO), .console.forward_stdin = true };
	const struct usage usage = {
		.synopsis = "shell [FLAG...] SANDBOX",
		.about = "Opens a login shell in a sandbox: bash if it has one.",
		.tables = { ENV_FLAG(flags), COMMAND_FLAGS(flags) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	return execute_in(argv[0],
			  (char **)STRINGS("sh", "-c", "exec \"$(command -v bash || echo sh)\" -l"),
			  &flags);
}

int exec_main(char **argv)
{
	scoped(command_flags) flags = { 0 };
	const struct usage usage = {
		.synopsis = "exec [FLAG...] SANDBOX [--] COMMAND [ARG...]",
		.about = "Runs a command in a sandbox." EXIT_STATUSES,
		.tables = { ENV_FLAG(flags), COMMAND_FLAGS(flags) },
		.min_operands = 2,
		.max_operands = UNLIMITED,
		.command_at = 2,
	};
	flags_parse(&usage, argv);
	return execute_in(argv[0], argv + 1, &flags);
}

/* A sandbox that exists for one command. */
struct run {
	struct client *client;
	const struct sandbox_flags *flags;
	const struct repo_flags *repo;
	json_t *body; /* of the command */
	struct late_mounts *mounts;
	const char *user;
	struct id id;
};

static int use_image_command(struct run *run, struct error *err)
{
	struct path template;
	if (sandbox_template(run->client, run->flags, &template, err) < 0)
		return -1;
	json_t *command =
		template_command(run->client, template.text[0] ? template.text : "seed", err);
	if (!command)
		return -1;
	return json_object_set_new(run->body, "command", command);
}

static int create_step(void *arg, struct error *err)
{
	struct run *run = arg;
	bool has_command = json_array_size(json_object_get(run->body, "command")) > 0;
	if (!has_command && use_image_command(run, err) < 0)
		return -1;
	if (create_with_repo(run->client, run->flags, run->repo, run->user, &run->id, err) < 0)
		return -1;
	const struct folder_destination destination = { run->client, run->id, run->user };
	return late_mounts_make(run->mounts, &destination, err);
}

static int delete_step(void *arg, struct error *err)
{
	struct run *run = arg;
	return sandbox_delete(run->client, run->id.text, err);
}

/* A user who has interrupted the create is not kept waiting: the delete only joins the queue. */
static int queue_delete_step(void *arg, struct error *err)
{
	struct run *run = arg;
	struct path route = path_of("/v1/sandboxes/%s", run->id.text);
	return client_delete(run->client, route.text, err);
}

int run_main(char **argv)
{
	scoped(sandbox_flags) sandbox = { 0 };
	scoped(repo_flags) repo = { 0 };
	scoped(command_flags) flags = { 0 };
	bool remove = true;
	const struct flag own[] = {
		{ "rm", 0, NULL, "Delete the sandbox afterwards (default, but not with --record)",
		  .on = &remove },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "run [FLAG...] [--] [COMMAND [ARG...]]",
		.about = "Runs a command in a new sandbox: by default its image's "
			 "own.\n-v also takes a local folder, as in -v ./src:/src." EXIT_STATUSES,
		.tables = { SANDBOX_FLAGS(sandbox), REPO_FLAGS(repo), COMMAND_FLAGS(flags), own },
		.max_operands = UNLIMITED,
		.command_at = 1,
	};
	flags_parse(&usage, argv);
	if (sandbox.record)
		remove = false; /* a recording is deleted with its sandbox */
	struct error err;
	json_auto_t *body = command_body(&flags, argv, &err);
	if (!body)
		return fail(&err, EXIT_AIRLOCK);
	owned(client) client = connect_to_server(&err);
	scoped(late_mounts) mounts = { 0 };
	if (!client || late_mounts_take(&mounts, &sandbox.volumes, &err) < 0)
		return fail(&err, EXIT_AIRLOCK);

	console_catch_signals();
	flags.console.has_own_sandbox = remove;
	flags.announces_questions = true;
	struct run run = { client, &sandbox, &repo, body, &mounts, flags.user };
	int status, signal_number = 0;
	bool created = console_run_step(create_step, &run, &signal_number, &err) == 0;
	if (signal_number)
		status = 128 + signal_number;
	else if (created)
		status = execute(client, run.id.text, body, &flags);
	else
		status = fail(&err, EXIT_AIRLOCK);

	if (created && status && status < 128 && !flags.console.json)
		print_refusals(client, run.id.text);

	late_mounts_clear(&mounts);
	if (sandbox.record && created && !flags.console.json)
		print_notice("the recording is kept until: airlock rm %s", run.id.text);
	if (!remove || flags.detached || !run.id.text[0])
		return status;
	bool was_interrupted = signal_number && !created;
	if (console_run_step(was_interrupted ? queue_delete_step : delete_step, &run,
			     &signal_number, &err) < 0) {
		error_wrap(&err, "delete %s", run.id.text);
		return fail(&err, status ? status : EXIT_AIRLOCK);
	}
	return status;
}
