#include "cli/io/terminal.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/task.h"
#include "cli/io/console.h"
#include "cli/io/prompt.h"
#include "cli/io/raw_mode.h"
#include "cli/io/stdio.h"
#include "client/events.h"
#include "command/print.h"

#define SILENCE_TIMEOUT MINUTES(1) /* the server sends pings */
#define GIVE_UP_AFTER MINUTES(2)
#define RETRY_WAIT 250
#define RESIZE_NOTICED_AFTER 300

enum terminal_state { ATTACHED, EXITED, DETACHED, HUNG_UP };

struct terminal {
	struct client *client;
	const char *sandbox_id, *id;
	int64_t last_seq;
	enum terminal_state state;
	int status;
	json_t *exit; /* the event, once there is one */
	bool has_run, input_has_ended;
	struct complaints complaints;
	struct screen_owner owner;
	struct connection *connection; /* the latest that has started */
	enum { MID_LINE, LINE_START, AFTER_TILDE } typing;
};

static void terminal_clear(struct terminal *terminal)
{
	json_decref(terminal->exit);
}

/* One WebSocket to the terminal. When it breaks, another takes its place. */
struct connection {
	struct terminal *terminal;
	struct client_response response;
	struct stdio stdio;
	struct raw_mode raw;
	struct task keys, signals, redraw;
};

static void connection_clear(struct connection *connection)
{
	prompt_respect(NULL);
	stdio_cancel(&connection->stdio);
	task_clear(&connection->redraw);
	task_clear(&connection->keys);
	task_clear(&connection->signals);
	connection->raw.screen_is_clean =
		connection->terminal->state == EXITED && connection->terminal->status < 128;
	raw_mode_clear(&connection->raw);
	stdio_clear(&connection->stdio);
	client_response_clear(&connection->response);
}

json_t *terminal_size_view(void)
{
	struct winsize size = { 0 };
	if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0)
		ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return json_pack("{si si}", "cols", size.ws_col ? size.ws_col : 80, "rows",
			 size.ws_row ? size.ws_row : 24);
}

/* Takes `fields`. A failure shows on the receiving side. */
static void send_message(struct connection *connection, const char *type, json_t *fields)
{
	json_auto_t *message = fields;
	scoped(buffer) text = { 0 };
	json_object_set_new(message, "type", json_string(type));
	json_write(message, &text);
	websocket_put(connection->response.socket,
		      (struct websocket_message){ false, buffer_bytes(&text) });
	websocket_flush(connection->response.socket, &(struct error){ 0 });
}

static void leave(struct connection *connection, enum terminal_state state, int status)
{
	connection->terminal->state = state;
	connection->terminal->status = status;
	stdio_cancel(&connection->stdio);
	stream_abort(connection->response.stream);
}

/* As in ssh, `~.` at the start of a line detaches, and `~~` is one tilde. False if it detaches. */
static bool filter_escapes(struct terminal *terminal, struct bytes typed, struct buffer *filtered)
{
	for (const uint8_t *key = typed.at; key < typed.at + typed.len; key++) {
		if (terminal->typing == AFTER_TILDE && *key == '.')
			return false;
		if (terminal->typing == AFTER_TILDE && *key != '~')
			buffer_add_text(filtered, "~");
		bool escapes = terminal->typing == LINE_START && *key == '~';
		if (!escapes)
			buffer_add(filtered, bytes_of(key, 1));
		if (escapes)
			terminal->typing = AFTER_TILDE;
		else if (*key == '\r' || *key == '\n')
			terminal->typing = LINE_START;
		else
			terminal->typing = MID_LINE;
	}
	return true;
}

static void send_input(struct connection *connection, const char *type, struct bytes data)
{
	scoped(buffer) encoded = { 0 };
	base64_encode(data, &encoded);
	send_message(connection, type,
		     json_pack("{si ss}", "seq", 0, "data_base64", buffer_text(&encoded)));
}

static void detach(struct connection *connection)
{
	connection->terminal->state = DETACHED;
	send_message(connection, "close", json_object());
	fiber_sleep(SECONDS(1)); /* so that what was typed before can arrive */
	leave(connection, DETACHED, 0);
}

static void forward_keys(void *arg)
{
	struct connection *connection = arg;
	struct terminal *terminal = connection->terminal;
	scoped(buffer) typed = { 0 };
	while (!terminal->input_has_ended) {
		if (stdio_read(&connection->stdio, &typed, &(struct error){ 0 }) < 0)
			return;
		struct bytes keys = buffer_bytes(&typed);
		scoped(buffer) filtered = { 0 };
		bool stays = true;
		if (connection->raw.restorer) { /* escapes count only if a person is typing */
			stays = filter_escapes(terminal, keys, &filtered);
			keys = buffer_bytes(&filtered);
		}
		terminal->input_has_ended = !typed.len;
		send_input(connection, typed.len ? "input" : "close_stdin", keys);
		if (!stays) {
			detach(connection);
			return;
		}
	}
}

static void forward_signals(void *arg)
{
	struct connection *connection = arg;
	for (;;) {
		int number = signals_next(NEVER);
		if (!number)
			return;
		if (number == SIGWINCH)
			send_message(connection, "resize", terminal_size_view());
		else if (number == SIGHUP || number == SIGTERM)
			leave(connection, HUNG_UP, 128 + number);
		else
			send_message(connection, "signal",
				     json_pack("{si si}", "seq", 0, "signal", number));
	}
}

/* A program redraws only if it finds that its size has changed. */
static void provoke_redraw(void *arg)
{
	struct connection *connection = arg;
	json_t *other = terminal_size_view();
	int64_t columns = json_get_int(other, "cols");
	json_object_set_new(other, "cols", json_integer(columns > 1 ? columns - 1 : 2));
	send_message(connection, "resize", other);
	fiber_sleep(RESIZE_NOTICED_AFTER);
	fiber_clear_interrupt();
	send_message(connection, "resize", terminal_size_view());
}

static void start_redraw(struct screen_owner *owner)
{
	struct connection *connection = container_of(owner, struct terminal, owner)->connection;
	if (!connection->redraw.is_running)
		task_start(&connection->redraw, provoke_redraw, connection, &(struct error){ 0 });
}

static int on_started(struct connection *connection, struct error *err)
{
	struct terminal *terminal = connection->terminal;
	terminal->connection = connection;
	connection->stdio.screen = &terminal->owner.screen;
	prompt_respect(&terminal->owner);
	if (terminal->has_run)
		start_redraw(&terminal->owner);
	terminal->has_run = true;
	if (raw_mode_enter(&connection->raw, err) < 0)
		return -1;
	return task_start(&connection->keys, forward_keys, connection, err);
}

static int on_output(struct connection *connection, const json_t *event, struct error *err)
{
	const char *encoded = json_get_text(event, "data_base64");
	if (!encoded)
		return 0;
	scoped(buffer) data = { 0 };
	if (!base64_decode(bytes_of_text(encoded), &data))
		return error_set(err, ERR_INTERNAL, "the server sent bad base64");
	connection->terminal->last_seq = json_get_int(event, "seq");
	complaints_note(&connection->terminal->complaints, buffer_bytes(&data));
	return stdio_write(&connection->stdio, STDOUT_FILENO, buffer_bytes(&data), err);
}

static int on_event(struct connection *connection, const json_t *event, struct error *err)
{
	struct terminal *terminal = connection->terminal;
	const char *type = json_get_text(event, "type");
	if (text_equal(type, "process_started") && !connection->keys.body)
		return on_started(connection, err);
	if (text_equal(type, "process_exited")) {
		terminal->state = EXITED;
		terminal->exit = json_deep_copy(event);
		terminal->status = (int)json_get_int(event, "exit_code");
	}
	/* Input that comes too late is no reason to miss the last output. */
	if (text_equal(type, "error") &&
	    !text_equal(json_get_text(event, "code"), "input_not_supported")) {
		terminal->status = status_of_failure(event);
		return error_from_event(event, err);
	}
	if (text_equal(type, "closed")) {
		bool is_revoked = text_equal(json_get_text(event, "reason"), "revoked");
		return error_set(err, ERR_PRECONDITION, "the session is %s",
				 is_revoked ? "revoked" : "over");
	}
	return on_output(connection, event, err);
}

/* If another client takes the terminal over, the error is final: two clients that both retried
 * would take turns for ever. */
static int run_connection(struct terminal *terminal, const char *token, bool *was_attached,
			  struct error *err)
{
	scoped(connection) connection = { terminal, .stdio = stdio_open() };
	struct path path = path_of("/v1/sessions/%s/attach?after_seq=%lld", terminal->id,
				   (long long)terminal->last_seq);
	if (client_open_socket(terminal->client, path.text, token, &connection.response, err) < 0 ||
	    task_start(&connection.signals, forward_signals, &connection, err) < 0)
		return -1;
	*was_attached = true;
	while (terminal->state != EXITED) {
		struct websocket_message message;
		int got =
			websocket_next(connection.response.socket, &message, SILENCE_TIMEOUT, err);
		if (got < 0)
			return -1;
		if (!got)
			return error_set(err, ERR_UNAVAILABLE, "the server is restarting");
		json_auto_t *event = json_parse(message.data, err);
		if (!event || on_event(&connection, event, err) < 0)
			return -1;
	}
	return 0;
}

/* `grant` is a reply of the server's that holds a token. If it is NULL, a new one is asked for. */
static int attach(struct terminal *terminal, json_t **grant, bool *was_attached, struct error *err)
{
	struct path path =
		path_of("/v1/sandboxes/%s/processes/%s:attach", terminal->sandbox_id, terminal->id);
	struct client_request request = { "POST", path.text, .timeout = SECONDS(10) };
	if (!*grant && client_call(terminal->client, &request, grant, err) < 0)
		return -1;
	const char *token = json_get_text(json_object_get(*grant, "attach"), "token");
	if (!token)
		return error_foreign_reply(err);
	return run_connection(terminal, token, was_attached, err);
}

static int stay_attached(struct terminal *terminal, json_t *first_grant, struct error *err)
{
	int64_t give_up_at = deadline_in(GIVE_UP_AFTER);
	for (;;) {
		json_auto_t *grant = json_incref(take(first_grant));
		bool was_attached = false;
		if (attach(terminal, &grant, &was_attached, err) == 0 ||
		    terminal->state != ATTACHED)
			return 0;
		if (was_attached)
			give_up_at = deadline_in(GIVE_UP_AFTER);
		if (!client_may_retry(err) || now_ms() > give_up_at)
			return -1;
		if (was_attached)
			fputs("\nairlock: the connection is lost; trying again\n", stderr);
		int number = signals_next(deadline_in(RETRY_WAIT));
		if (number && number != SIGWINCH)
			return error_wrap(err, "gave up");
	}
}

static void revoke_session(const struct terminal *terminal)
{
	struct path route =
		path_of("/v1/sandboxes/%s/sessions/%s", terminal->sandbox_id, terminal->id);
	struct client_request request = { "DELETE", route.text, .timeout = SECONDS(5) };
	client_call(terminal->client, &request, NULL, &(struct error){ 0 });
}

int terminal_attach(struct client *client, const json_t *session, bool has_own_sandbox,
		    bool *detached)
{
	bool has_token = json_is_object(json_object_get(session, "attach"));
	scoped(terminal) terminal = {
		.client = client,
		.sandbox_id = json_get_text(session, "sandbox_id"),
		.id = json_get_text(session, "id"),
		.last_seq = json_get_int(session, "last_seq"),
		.status = EXIT_AIRLOCK,
		.has_run = !has_token,
		.typing = LINE_START,
		.owner.redraw = start_redraw,
	};
	struct error err;
	if (!id_valid(terminal.sandbox_id, "sbx_") || !id_valid(terminal.id, "term_")) {
		error_foreign_reply(&err);
		return fail(&err, EXIT_AIRLOCK);
	}
	if (stay_attached(&terminal, has_token ? (json_t *)session : NULL, &err) < 0)
		return fail(&err, terminal.status);

	*detached = terminal.state == DETACHED;
	if (*detached) {
		fprintf(stderr, "\nairlock: detached; to go back: airlock attach %s %s\n",
			terminal.sandbox_id, terminal.id);
		return 0;
	}
	if (terminal.state == HUNG_UP)
		revoke_session(&terminal);
	const struct ended_command end = { terminal.sandbox_id, terminal.exit, terminal.complaints,
					   has_own_sandbox };
	print_shortages(client, &end);
	return terminal.status;
}
