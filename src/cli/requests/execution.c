#include "cli/requests/execution.h"

#include "cli/io/terminal.h"
#include "cli/requests/approvals.h"
#include "cli/requests/body.h"
#include "cli/requests/connect.h"
#include "command/print.h"

void command_flags_clear(struct command_flags *flags)
{
	strings_clear(&flags->env);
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

json_t *command_body(const struct command_flags *flags, char **argv, struct error *err)
{
	json_auto_t *env = pairs_to_json(&flags->env, true, err);
	if (!env)
		return NULL;
	json_auto_t *command = arguments_to_json((const char *const *)argv, err);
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

int execute(struct client *client, const char *sandbox_id, json_t *body,
	    struct command_flags *flags)
{
	struct path path = path_of("/v1/sandboxes/%s/%s", sandbox_id,
				   flags->tty ? "terminal-sessions" : "commands");
	json_auto_t *command = NULL;
	struct error err;
	if (client_post(client, path.text, body, &command, &err) < 0)
		return fail(&err, EXIT_AIRLOCK);
	owned(asker) asker = flags->never_asks
				     ? NULL
				     : asker_start(client, sandbox_id, flags->announces_questions);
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

int execute_in(const char *sandbox, char **argv, struct command_flags *flags)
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

int attach_and_ask(struct client *client, const json_t *terminal)
{
	owned(asker) asker =
		asker_start(client, json_get_text(terminal, "sandbox_id") ?: "", false);
	return terminal_attach(client, terminal, false, &(bool){ false });
}
