/* run, exec and shell. */
#include <unistd.h>

#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/io/console.h"
#include "cli/io/terminal.h"
#include "cli/requests/approvals.h"
#include "cli/requests/connect.h"
#include "cli/requests/refusals.h"
#include "cli/requests/sandboxes.h"
#include "cli/requests/templates.h"
#include "command/print.h"

#define EXIT_STATUSES                                                                          \
	"\nThe exit status is the command's; or 124 if it timed out, 125 if Airlock failed,\n" \
	"126 if it could not be run and 127 if it was not found.\n"                            \
	"Ctrl-C is passed on; the third one kills."

struct command_flags {
	const char *cwd, *user, *timeout;
	struct strings env;
	struct console_options console;
	bool tty, detached;
	bool announces_questions; /* even without a terminal */
};

static void command_flags_clear(struct command_flags *flags)
{
	strings_clear(&flags->env);
}

// clang-format off
#define COMMAND_FLAGS(flags) FLAGS( \
	{ "interactive", 'i', NULL, "Pass standard input on", \
	  .on = &(flags).console.forward_stdin }, \
	{ "tty", 't', NULL, "Give it a terminal; Enter ~ . detaches", .on = &(flags).tty }, \
	{ "workdir", 'w', "DIR", "Where to run (default: the user's home)", \
	  .text = &(flags).cwd }, \
	{ "user", 'u', "USER", "Whom to run as (default: root)", .text = &(flags).user }, \
	{ "timeout", 0, "TIME", "Kill it after this long, such as 30s or 5m", \
	  .text = &(flags).timeout }, \
	{ "json", 0, NULL, "Print the stream's events, one a line", \
	  .on = &(flags).console.json })
// clang-format on

static json_t *arguments_to_json(char **argv, struct error *err)
{
	json_auto_t *arguments = json_array();
	for (; *argv; argv++) {
		if (json_array_append_new(arguments, json_string(*argv)) < 0) {
			error_set(err, ERR_INVALID, "the argument '%s' is not valid UTF-8", *argv);
			return NULL;
		}
	}
	return json_incref(arguments);
}

static int check_tty_flags(const struct command_flags *flags, struct error *err)
{
	if (flags->tty && flags->console.json)
		return error_set(err, ERR_INVALID, "--json and --tty do not go together");
	if (flags->tty && flags->console.forward_stdin && !isatty(STDIN_FILENO))
		return error_set(err, ERR_INVALID, NOT_A_TTY "; leave out -t");
	return 0;
}

/* A bare number means seconds. */
static int set_timeout(json_t *body, const char *timeout, struct error *err)
{
	if (text_made_of(timeout, DIGITS ".", 1, SIZE_MAX))
		return set_text(body, "timeout", path_of("%ss", timeout).text, err);
	return set_text(body, "timeout", timeout, err);
}

static json_t *command_body(const struct command_flags *flags, char **argv, struct error *err)
{
	json_auto_t *env = pairs_to_json(&flags->env, true, err);
	if (!env)
		return NULL;
	json_auto_t *command = arguments_to_json(argv, err);
	if (!command || check_tty_flags(flags, err) < 0)
		return NULL;

	json_auto_t *body = json_pack("{sO sO sb}", "command", command, "env", env, "interactive",
				      flags->console.forward_stdin);
	if (flags->tty)
		json_object_set_new(body, "size", terminal_size_view());
	if (set_text(body, "cwd", flags->cwd, err) < 0 ||
	    set_text(body, "user", flags->user, err) < 0 ||
	    set_timeout(body, flags->timeout, err) < 0)
		return NULL;
	return json_incref(body);
}

static int execute(struct client *client, const char *sandbox_id, json_t *body,
		   struct command_flags *flags)
{
	struct path path = path_of("/v1/sandboxes/%s/%s", sandbox_id,
				   flags->tty ? "terminal-sessions" : "commands");
	json_auto_t *command = NULL;
	struct error err;
	if (client_post(client, path.text, body, &command, &err) < 0)
		return fail(&err, EXIT_AIRLOCK);
	owned(asker) asker = asker_start(client, sandbox_id, flags->announces_questions);
	if (flags->tty)
		return terminal_attach(client, command, flags->console.has_own_sandbox,
				       &flags->detached);
	if (!id_valid(json_get_text(command, "sandbox_id"), "sbx_") ||
	    !json_get_text(command, "process_id")) {
		error_foreign_reply(&err);
		return fail(&err, EXIT_AIRLOCK);
	}
	return console_attach(client, command, &flags->console);
}

static int execute_in(const char *sandbox, char **argv, struct command_flags *flags)
{
	struct error err;
	struct id id;
	json_auto_t *body = command_body(flags, argv, &err);
	if (!body)
		return fail(&err, EXIT_AIRLOCK);
	owned(client) client = connect_to_sandbox(sandbox, &id, &err);
	if (!client)
		return fail(&err, EXIT_AIRLOCK);
	console_catch_signals();
	return execute(client, id.text, body, flags);
}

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
	if (sandbox_create(run->client, run->flags, &run->id, err) < 0)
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
	scoped(command_flags) flags = { 0 };
	bool remove = true;
	const struct flag own[] = {
		{ "rm", 0, NULL, "Delete the sandbox afterwards (default; --rm=false keeps it)",
		  .on = &remove },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "run [FLAG...] [--] [COMMAND [ARG...]]",
		.about = "Runs a command in a new sandbox: by default its image's "
			 "own.\n-v also takes a local folder, as in -v ./src:/src." EXIT_STATUSES,
		.tables = { SANDBOX_FLAGS(sandbox), COMMAND_FLAGS(flags), own },
		.max_operands = UNLIMITED,
		.command_at = 1,
	};
	flags_parse(&usage, argv);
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
	struct run run = { client, &sandbox, body, &mounts, flags.user };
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
