#include "api/native/sessions/command_body.h"

#include "base/alloc.h"
#include "control/common/limits.h"
#include "schema/tables.h"

struct command_body {
	json_t *argv, *env;
	const char *cwd, *user;
	int64_t timeout_ms;
	bool socket_stdin, interactive;
	struct window {
		int64_t columns, rows;
	} window;
};

// clang-format off
const struct schema terminal_size_schema = { TYPE_OBJECT, "TerminalSize", "The size of a terminal.",
	FIELDS(
	{ "cols", RANGE(1, UINT16_MAX), "The number of columns.", REQUIRED, INTO(window, columns) },
	{ "rows", RANGE(1, UINT16_MAX), "The number of rows.", REQUIRED, INTO(window, rows) },
) };

#define PROCESS_FIELDS(input_flags)                                                          \
	{ "cwd", &guest_path_schema,                                                         \
	  "The working directory. The default is the sandbox's, or else the user's home.",   \
	  INTO(command_body, cwd) },                                                         \
	{ "env", &env_schema, "Further environment variables.", INTO(command_body, env) },   \
	{ "user", &guest_user_schema,                                                        \
	  "The user's name or number. The default is the template's, or else root.",         \
	  INTO(command_body, user) },                                                        \
	{ "timeout", DURATION, "Kills the process and all its descendants after this long.", \
	  INTO(command_body, timeout_ms) },                                                  \
	{ "stdin", BOOLEAN, "Keeps standard input open if a WebSocket starts the command.",  \
	  input_flags, INTO(command_body, socket_stdin) },                                   \
	{ "interactive", BOOLEAN, "Keeps standard input open for the route `:input`.",       \
	  input_flags, INTO(command_body, interactive) }

const struct schema command_body_schema = { TYPE_OBJECT, "CreateCommand", "A command to run.",
	FIELDS(
	{ "command", &argv_schema,
	  "The program and its arguments, with up to 262144 bytes in all. No shell is involved.",
	  REQUIRED, INTO(command_body, argv) },
	PROCESS_FIELDS(0),
	{ "pty", &terminal_size_schema,
	  "Gives the command a terminal of this size. Only a WebSocket can then start it.",
	  INTO(command_body, window) },
) };

const struct schema terminal_body_schema = { TYPE_OBJECT, FIELDS(
	{ "command", &argv_schema,
	  "The program and its arguments.", .preset = "[\"/bin/sh\"]", INTO(command_body, argv) },
	PROCESS_FIELDS(UNLISTED),
	{ "size", &terminal_size_schema,
	  "The terminal's size. The default is 80 by 24.", INTO(command_body, window) },
) };
// clang-format on

struct session session_in_sandbox(const struct request *request, enum session_kind kind)
{
	struct session session = { .kind = kind };
	text_copy(session.sandbox_id, request->params[0]);
	return session;
}

int read_command(struct request *request, struct session *session, struct error *err)
{
	struct command_body body = { 0 };
	if (session->kind == SESSION_TERMINAL)
		body.window = (struct window){ 80, 24 };
	if (request_read_body(request, &body, err) < 0)
		return -1;
	session->argv = body.argv ? json_incref(body.argv) : json_pack("[s]", "/bin/sh");
	session->env = json_incref(body.env);
	session->cwd = xstrdup(body.cwd);
	session->user = xstrdup(body.user);
	session->timeout_ms = body.timeout_ms;
	session->socket_stdin = body.socket_stdin;
	session->interactive = body.interactive;
	session->columns = body.window.columns;
	session->rows = body.window.rows;
	return 0;
}

int read_terminal_size(const json_t *object, struct terminal_size *size, struct error *err)
{
	struct window window = { 0 };
	if (schema_read(&terminal_size_schema, object, &window, err) < 0)
		return -1;
	*size = (struct terminal_size){ (uint16_t)window.columns, (uint16_t)window.rows };
	return 0;
}
