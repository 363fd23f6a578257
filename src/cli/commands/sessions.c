/* attach, and sessions ls and rm. */
#include <unistd.h>

#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/io/console.h"
#include "cli/io/terminal.h"
#include "cli/requests/calls.h"
#include "cli/requests/connect.h"
#include "cli/requests/execution.h"
#include "command/flags.h"
#include "command/print.h"
#include "http/url.h"

/* Finds the terminal with the id `name`, or if that is NULL, the newest that is open. */
static int find_terminal(struct client *client, const char *sandbox_id, const char *name,
			 json_t **found, struct error *err)
{
	json_auto_t *sessions = NULL;
	struct path route = path_of("/v1/sandboxes/%s/sessions?kind=terminal", sandbox_id);
	if (client_list(client, route.text, &sessions, err) < 0)
		return -1;
	const char *key = name ? "id" : "state";
	const char *wanted = name ? name : "open";
	for (size_t i = json_array_size(sessions); i-- > 0;) {
		json_t *session = json_array_get(sessions, i);
		if (text_equal(json_get_text(session, key), wanted)) {
			*found = json_incref(session);
			return 0;
		}
	}
	return error_set(err, ERR_NOT_FOUND, "the sandbox has no %s terminal",
			 name ? "such" : "open");
}

int attach_main(char **argv)
{
	const struct usage usage = {
		.synopsis = "attach SANDBOX [SESSION]",
		.about = "Goes back to a terminal: by default the newest that is open.\nEnter ~ . "
			 "detaches again.",
		.min_operands = 1,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	struct error err;
	struct id id;
	if (!isatty(STDIN_FILENO)) {
		error_set(&err, ERR_INVALID, NOT_A_TTY);
		return fail(&err, EXIT_AIRLOCK);
	}
	json_auto_t *session = NULL;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client || find_terminal(client, id.text, argv[1], &session, &err) < 0)
		return fail(&err, EXIT_AIRLOCK);
	console_catch_signals();
	return attach_and_ask(client, session);
}

int sessions_ls_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "sessions ls [FLAG...] SANDBOX",
		.about = "Lists a sandbox's commands, terminals, watches and port sessions.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	struct id id;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, 1);
	static const struct table_column columns[] = {
		{ "ID", "id" },
		{ "KIND", "kind" },
		{ "STATE", "state" },
		{ "PORT", "target_port" },
		{ "CREATED", "created_at" },
		{ 0 },
	};
	return list_and_print(path_of("/v1/sandboxes/%s/sessions", id.text).text, json, columns);
}

int sessions_rm_main(char **argv)
{
	const struct usage usage = {
		.synopsis = "sessions rm SANDBOX SESSION...",
		.about = "Revokes sessions. A terminal is hung up; a command runs on.",
		.min_operands = 2,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);
	struct error err;
	struct id id;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, 1);
	int status = 0;
	for (char **session = argv + 1; *session; session++) {
		scoped(buffer) path = { 0 };
		buffer_printf(&path, "/v1/sandboxes/%s/sessions/", id.text);
		url_encode(*session, &path);
		if (client_delete(client, buffer_text(&path), &err) < 0)
			status = fail(&err, 1);
	}
	return status;
}
