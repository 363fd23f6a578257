/* run, exec and shell. */
#include <unistd.h>

#include "base/file.h"
#include "cli/audit.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/console.h"
#include "cli/sandboxes.h"
#include "cli/templates.h"
#include "cli/terminal.h"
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

static json_t *command_body(const struct command_flags *flags, char **argv, struct error *err)
{
	json_auto_t *command = json_array(), *env = pairs_to_json(&flags->env, true, err);
	if (!env)
		return NULL;
	for (; *argv; argv++) {
		if (json_array_append_new(command, json_string(*argv)) < 0) {
			error_set(err, ERR_INVALID, "the argument '%s' is not valid UTF-8", *argv);
			return NULL;
		}
	}
	json_auto_t *body = json_pack("{sO sO sb}", "command", command, "env", env, "interactive",
				      flags->console.forward_stdin);
	if (flags->tty && flags->console.json) {
		error_set(err, ERR_INVALID, "--json and --tty do not go together");
		return NULL;
	}
	if (flags->tty && flags->console.forward_stdin && !isatty(STDIN_FILENO)) {
		error_set(err, ERR_INVALID, NOT_A_TTY "; leave out -t");
		return NULL;
	}
	if (flags->tty)
		json_object_set_new(body, "size", terminal_size_view());
	bool in_seconds = text_made_of(flags->timeout, DIGITS ".", 1, SIZE_MAX);
	if (set_text(body, "cwd", flags->cwd, err) < 0 ||
	    set_text(body, "user", flags->user, err) < 0 ||
	    set_text(body, "timeout",
		     in_seconds ? path_of("%ss", flags->timeout).text : flags->timeout, err) < 0)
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
	if (client_call(client, &(struct client_request){ "POST", path.text, body }, &command,
			&err) < 0)
		return fail(&err, EXIT_AIRLOCK);
	if (flags->tty)
		return terminal_attach(client, command, &flags->detached);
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
	owned(client) client = body ? connect_to_sandbox(sandbox, &id, &err) : NULL;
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

struct throwaway {
	struct client *client;
	const struct sandbox_flags *flags;
	json_t *body; /* of its command */
	struct id id;
};

static int create_step(void *arg, struct error *err)
{
	struct throwaway *sandbox = arg;
	struct path template;
	if (!json_array_size(json_object_get(sandbox->body, "command")) &&
	    (sandbox_template(sandbox->client, sandbox->flags, &template, err) < 0 ||
	     json_object_set_new(sandbox->body, "command",
				 template_command(sandbox->client,
						  template.text[0] ? template.text : "seed", err)) <
		     0))
		return -1;
	return sandbox_create(sandbox->client, sandbox->flags, &sandbox->id, err);
}

static int delete_step(void *arg, struct error *err)
{
	struct throwaway *sandbox = arg;
	return sandbox_delete(sandbox->client, sandbox->id.text, err);
}

/* Whoever has interrupted the create does not wait for it: the delete queues behind it. */
static int delete_later_step(void *arg, struct error *err)
{
	struct throwaway *sandbox = arg;
	struct path path = path_of("/v1/sandboxes/%s", sandbox->id.text);
	return client_call(sandbox->client, &(struct client_request){ "DELETE", path.text }, NULL,
			   err);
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
			 "own." EXIT_STATUSES,
		.tables = { SANDBOX_FLAGS(sandbox), COMMAND_FLAGS(flags), own },
		.max_operands = UNLIMITED,
		.command_at = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	json_auto_t *body = command_body(&flags, argv, &err);
	owned(client) client = body ? connect_to_server(&err) : NULL;
	if (!client)
		return fail(&err, EXIT_AIRLOCK);

	console_catch_signals();
	struct throwaway throwaway = { client, &sandbox, body };
	int status, signal_number = 0;
	bool created = console_run_step(create_step, &throwaway, &signal_number, &err) == 0;
	if (signal_number)
		status = 128 + signal_number;
	else
		status = created ? execute(client, throwaway.id.text, body, &flags)
				 : fail(&err, EXIT_AIRLOCK);

	if (created && status && status < 128 && !flags.console.json)
		audit_print_refusals(client, throwaway.id.text);

	if (remove && !flags.detached && throwaway.id.text[0] &&
	    console_run_step(signal_number && !created ? delete_later_step : delete_step,
			     &throwaway, &signal_number, &err) < 0) {
		error_wrap(&err, "delete %s", throwaway.id.text);
		return fail(&err, status ? status : EXIT_AIRLOCK);
	}
	return status;
}
