/* A session over a WebSocket: its events one way, and input the other. */
#include "api/native/messages.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/sessions/command_body.h"
#include "api/native/sessions/feed.h"
#include "base/encoding.h"
#include "base/task.h"
#include "control/sessions/connections.h"
#include "control/sessions/sessions.h"
#include "http/tunnel.h"

#define FIRST_MESSAGE_TIMEOUT SECONDS(5)
#define CLOSE_AWAITED SECONDS(2)
#define UNAUTHENTICATED_MAX 256 /* sockets that have yet to show a token */
#define MESSAGE_VALUES_MAX 64
#define BACKLOG_MAX MIB(1)
#define MESSAGE_COST KIB(1)
#define BACKLOG_AWAITED SECONDS(1)

struct socket_client {
	struct feed feed;
	struct fiber *follower;
	struct attachment *attachment; /* of a process or a watch, or else */
	struct guest_connection connection;
	bool may_wake;

	/* Input waits here for the process, so that it does not hold up signals and pings. */
	json_t *backlog;
	size_t backlog_cost;
	struct waitq backlog_changed;
};

static void socket_client_clear(struct socket_client *client)
{
	attachment_close(client->attachment);
	guest_connection_clear(&client->connection);
	json_decref(client->backlog);
	websocket_free(client->feed.socket);
	feed_clear(&client->feed);
}

static json_t *parse_message(const struct websocket_message *message, struct error *err)
{
	error_set(err, ERR_INVALID, "a message must be a small JSON object with a type");
	json_auto_t *parsed = json_count_values(message->data) <= MESSAGE_VALUES_MAX
				      ? json_parse(message->data, err)
				      : NULL;
	return json_get_text(parsed, "type") ? json_incref(parsed) : NULL;
}

static int take_input(struct attachment *attachment, const json_t *message, struct error *err)
{
	const char *encoded = json_get_text(message, "data_base64");
	scoped(buffer) data = { 0 };
	if (!encoded || !base64_decode(bytes_of_text(encoded), &data))
		return error_field(err, "data_base64", "data_base64 must be base64");
	return attachment_write(attachment, buffer_bytes(&data), err);
}

static int take_end_of_input(struct attachment *attachment, const json_t *message,
			     struct error *err)
{
	return attachment_end_input(attachment, err);
}

static int take_signal(struct attachment *attachment, const json_t *message, struct error *err)
{
	return attachment_signal(attachment, json_get_int(message, "signal"), err);
}

static int take_resize(struct attachment *attachment, const json_t *message, struct error *err)
{
	struct terminal_size size;
	if (!attachment_session(attachment)->columns)
		return error_set(err, ERR_CONFLICT, "the process has no terminal");
	if (read_terminal_size(message, &size, err) < 0)
		return error_as(err, ERR_INVALID);
	return attachment_resize(attachment, size, err);
}

// clang-format off
static const struct control_message {
	const char *type;
	int (*apply)(struct attachment *, const json_t *message, struct error *);
	const char *reply, *if_invalid, *if_refused;
} control_messages[] = {
	{ "input",       take_input,        "input_accepted",   "attach_frame_invalid",
	  "input_not_supported" },
	{ "close_stdin", take_end_of_input, "control_accepted", "attach_frame_invalid",
	  "input_not_supported" },
	{ "signal",      take_signal,       "control_accepted", "attach_frame_invalid",
	  "input_not_supported" },
	{ "resize",      take_resize,       NULL,               "invalid_resize",
	  "resize_not_supported" },
	{ "heartbeat",   NULL,              "control_accepted" },
};
// clang-format on

static int apply_control(struct socket_client *client, const struct control_message *control,
			 const json_t *message, struct error *err)
{
	if (!control->apply)
		return 0;
	if (!session_has_process(attachment_session(client->attachment)))
		return error_set(err, ERR_CONFLICT, "a watch takes no input");
	return control->apply(client->attachment, message, err);
}

static const char *code_of_failure(const struct control_message *control, const struct error *err)
{
	if (err->kind == ERR_INVALID)
		return control->if_invalid;
	return err->kind == ERR_CONFLICT ? control->if_refused : "backend_stream_error";
}

static void handle_control(struct socket_client *client, const struct control_message *control,
			   const json_t *message)
{
	struct feed *feed = &client->feed;
	bool is_process = session_has_process(attachment_session(client->attachment));
	while (is_process && !feed->has_started)
		if (!waitq_wait(&feed->started, NEVER))
			return;
	struct error err;
	if (apply_control(client, control, message, &err) < 0) {
		if (!fiber_interrupted())
			feed_put_error(feed, code_of_failure(control, &err), &err);
		return;
	}
	if (control->reply)
		feed_put(feed, control->reply, 0,
			 json_pack("{sI}", "seq", (json_int_t)json_get_int(message, "seq")));
}

static const struct control_message *control_message_named(const char *type)
{
	FOREACH(control, control_messages)
		if (text_equal(type, control->type))
			return control;
	return NULL;
}

static size_t cost_of(const json_t *message)
{
	return MESSAGE_COST + json_string_length(json_object_get(message, "data_base64"));
}

static void write_backlog(void *arg)
{
	struct socket_client *client = arg;
	while (!fiber_interrupted()) {
		const json_t *message = json_array_get(client->backlog, 0);
		if (!message) {
			waitq_wait(&client->backlog_changed, NEVER);
			continue;
		}
		handle_control(client, control_message_named(json_get_text(message, "type")),
			       message);
		client->backlog_cost -= cost_of(message);
		json_array_remove(client->backlog, 0);
		waitq_wake(&client->backlog_changed);
		feed_flush(&client->feed);
	}
}

static void await_backlog(struct socket_client *client, size_t most, int64_t deadline)
{
	while (client->backlog_cost > most && waitq_wait(&client->backlog_changed, deadline))
		continue;
}

static void add_to_backlog(struct socket_client *client, const json_t *message)
{
	json_t *needed = json_pack("{ss sI ss*}", "type", json_get_text(message, "type"), "seq",
				   (json_int_t)json_get_int(message, "seq"), "data_base64",
				   json_get_text(message, "data_base64"));
	await_backlog(client, BACKLOG_MAX, NEVER);
	client->backlog_cost += cost_of(message);
	json_array_append_new(client->backlog, needed);
	waitq_wake(&client->backlog_changed);
}

/* False if it ends the connection. A bad message is answered, and ends nothing. */
static bool take_message(struct socket_client *client, const struct websocket_message *raw)
{
	struct error err;
	json_auto_t *message = parse_message(raw, &err);
	const char *type = raw->is_binary ? NULL : json_get_text(message, "type");
	if (text_among(type, STRINGS("input", "close_stdin"))) {
		add_to_backlog(client, message);
		return !fiber_interrupted();
	}
	/* The others keep their place behind input, unless that is stuck. */
	await_backlog(client, 0, deadline_in(BACKLOG_AWAITED));
	if (text_equal(type, "close"))
		return false;
	if (control_message_named(type)) {
		handle_control(client, control_message_named(type), message);
		return true;
	}
	if (message)
		error_set(&err, ERR_INVALID, "no message of that type is expected");
	feed_put_error(&client->feed,
		       raw->is_binary               ? "binary_client_frames_not_supported"
		       : text_equal(type, "attach") ? "already_attached"
						    : "attach_frame_invalid",
		       &err);
	return true;
}

static void listen_to_client(void *arg)
{
	struct socket_client *client = arg;
	struct feed *feed = &client->feed;
	struct websocket_message message;
	while (!feed->client_gone &&
	       websocket_receive(feed->socket, &message, NEVER, &(struct error){ 0 }) > 0 &&
	       take_message(client, &message))
		feed_flush(feed);
	await_backlog(client, 0, deadline_in(BACKLOG_AWAITED));
	feed->client_is_leaving = true;
	if (client->follower)
		fiber_interrupt(client->follower);
}

static int authenticate(struct socket_client *client, const char *token, struct error *err)
{
	const struct services *services = client->feed.request->services;
	scoped(session) session = { 0 };
	if (sessions_authenticate(services->sessions, client->feed.session_id, token, &session,
				  err) < 0)
		return -1;
	if (!session_has_port(&session)) {
		enum attachment_role role = client->may_wake ? ALSO_WRITES : WRITES_WITHOUT_WAKING;
		client->attachment =
			attachment_open(services->attachments, session.id, token, role, err);
		return client->attachment ? 0 : -1;
	}
	if (session.protocol != PROTOCOL_TCP)
		return error_set(err, ERR_INVALID,
				 "this session is reached through its attach.url");
	if (!client->may_wake)
		return error_field(err, "wake", "a port's session always wakes its sandbox");
	struct grant grant = grant_of_session(&session);
	return guest_connection_open(&client->connection, services->connections, &grant, err);
}

/* Returns the code of what went wrong, or NULL. */
static const char *authenticate_by_first_message(struct socket_client *client, struct error *err)
{
	static const char *const codes[ERR_KIND_COUNT] = {
		[ERR_UNAUTHORIZED] = "invalid_token",
		[ERR_FORBIDDEN] = "forbidden",
		[ERR_BUSY] = "session_already_attached",
		[ERR_RATE_LIMITED] = "too_many_attached_streams",
		[ERR_NOT_FOUND] = "session_not_found",
		[ERR_INVALID] = "unsupported_session_kind",
		[ERR_INTERNAL] = "internal",
		[ERR_UPSTREAM] = "backend_stream_error",
	};
	static unsigned unauthenticated;
	error_set(err, ERR_RATE_LIMITED, "too many sockets have yet to show a token");
	if (unauthenticated >= UNAUTHENTICATED_MAX)
		return "too_many_unauthenticated_sockets";
	struct websocket_message raw;
	unauthenticated++;
	int got = websocket_receive(client->feed.socket, &raw, deadline_in(FIRST_MESSAGE_TIMEOUT),
				    err);
	unauthenticated--;
	json_auto_t *message = got > 0 ? parse_message(&raw, err) : NULL;
	const char *token = json_get_text(message, "token");
	if (!text_equal(json_get_text(message, "type"), "attach") || !token) {
		error_set(err, ERR_UNAUTHORIZED,
			  "the first message must be {\"type\":\"attach\",\"token\":...}, within 5 "
			  "s");
		return got <= 0  ? "attach_deadline_exceeded"
		       : message ? "attach_required"
				 : "attach_frame_invalid";
	}
	if (authenticate(client, token, err) == 0)
		return NULL;
	return codes[err->kind] ? codes[err->kind] : "session_not_ready";
}

static void serve_session(struct socket_client *client)
{
	struct feed *feed = &client->feed;
	struct task listener = { 0 }, input_writer = { 0 };
	struct error err;
	client->backlog = json_array();
	client->follower = fiber_self();
	http_call_interrupt_on_hangup(feed->request->call); /* the listener may be stuck on input */
	if (task_start(&listener, listen_to_client, client, &err) == 0 &&
	    task_start(&input_writer, write_backlog, client, &err) == 0)
		feed_follow(feed, client->attachment);
	client->follower = NULL;
	task_clear(&listener);
	task_clear(&input_writer);
	attachment_close(take(client->attachment));
}

static void close_socket(struct websocket *socket, enum websocket_status status)
{
	struct websocket_message ignored;
	struct error err;
	fiber_clear_interrupt();
	websocket_put_close(socket, status);
	int64_t deadline = deadline_in(CLOSE_AWAITED);
	for (int got = websocket_flush(socket, &err) == 0; got > 0;)
		got = websocket_receive(socket, &ignored, deadline, &err);
}

struct attach_query {
	bool half_close, may_wake;
	int64_t after;
};

// clang-format off
static const struct schema query_schema = { TYPE_OBJECT, FIELDS(
	{ "half_close", BOOLEAN,
	  "For a tcp session: when the guest stops sending, the server sends a text message of the "
	  "type `close_stdout` and goes on taking data, rather than close.",
	  INTO(attach_query, half_close) },
	{ "after_seq", RANGE(0, CHUNK_NUMBER_MAX),
	  "Continues after the output with this `seq`.", INTO(attach_query, after) },
	{ "wake", BOOLEAN,
	  "With false, attaching and resizing fail rather than wake the sandbox. Input and signals "
	  "still wake it. This does not apply to a port.", .preset = "true",
	  INTO(attach_query, may_wake) },
) };
// clang-format on

static int attach_socket(struct request *request, struct error *err)
{
	struct attach_query query = { 0 };
	if (websocket_check_request(request->head, err) < 0 ||
	    request_read_query(request, &query, err) < 0)
		return -1;
	scoped(socket_client)
		client = { .feed = { request, request->params[0] }, .may_wake = query.may_wake };
	struct feed *feed = &client.feed;
	feed->after = (uint64_t)query.after;
	if (request->bearer && authenticate(&client, request->bearer, err) < 0)
		return -1;
	feed->socket = reply_with_websocket(request, err);
	if (!feed->socket)
		return 0;

	const char *refusal = request->bearer ? NULL : authenticate_by_first_message(&client, err);
	if (refusal) {
		feed_put_error(feed, refusal, err);
	} else if (client.attachment) {
		feed->foreign_cursor =
			feed->after && !session_has_process(attachment_session(client.attachment));
		serve_session(&client);
	} else {
		feed_put_attached(feed);
		feed_flush(feed);
		tunnel_run(feed->socket, client.connection.stream,
			   query.half_close ? TUNNEL_HALF_CLOSING_SERVER : TUNNEL_SERVER);
		return 0;
	}
	close_socket(feed->socket, refusal ? WS_POLICY_VIOLATION : WS_NORMAL);
	return 0;
}

// clang-format off
static const struct route routes[] = {
	{ "GET", SESSION "/attach", LATER_TOKEN, attach_socket, .served_at = AT_SESSION,
	  DOC("attachWebSocket", "Attach to a session by WebSocket"),
	  .details = "The server sends an `Event` and takes a `ClientMessage` in each text "
	    "message. A tcp port's session carries binary messages after `attached`.",
	  .query = &query_schema, .client_messages = &client_message_schema,
	  REPLY(101, "The WebSocket is open.") },
};
// clang-format on

const struct route_table attach_routes = { "Sessions", routes, COUNT(routes) };
