#include "http/tunnel.h"

#include "base/json.h"
#include "base/task.h"
#include "base/text.h"

#define PING_EVERY SECONDS(30)
#define CLOSE_AWAITED SECONDS(30)
#define STALL_TIMEOUT HOURS(24)
#define CONTROL_MESSAGE_MAX KIB(1)

struct tunnel {
	struct websocket *socket;
	struct stream *stream;
	struct fiber *sender;
	bool peer_has_ended;
	struct waitq changed;
};

static bool is_end_of_input(struct bytes text)
{
	if (text.len >= CONTROL_MESSAGE_MAX)
		return false;
	struct error ignored;
	json_auto_t *message = json_parse(text, &ignored);
	return text_among(json_get_text(message, "type"), STRINGS("close_stdin", "close_stdout"));
}

static void deliver(struct tunnel *tunnel, struct websocket_message message)
{
	if (message.is_binary) {
		/* A stream that has stopped reading may still have something to say. */
		struct error ignored;
		stream_write(tunnel->stream, message.data, deadline_in(STALL_TIMEOUT), &ignored);
	} else if (is_end_of_input(message.data)) {
		stream_end_output(tunnel->stream);
		tunnel->peer_has_ended = true;
		waitq_wake(&tunnel->changed);
	}
}

static void receive_all(void *arg)
{
	struct tunnel *tunnel = arg;
	for (;;) {
		struct websocket_message message;
		struct error err;
		enum websocket_result result =
			websocket_receive(tunnel->socket, &message, NEVER, &err);
		if (result == WS_FAILED)
			stream_reset(tunnel->stream);
		if (result != WS_MESSAGE)
			break;
		deliver(tunnel, message);
	}
	fiber_interrupt(tunnel->sender);
}

static int send_all(struct tunnel *tunnel, struct error *err)
{
	for (;;) {
		enum fill_result result = stream_fill(tunnel->stream, deadline_in(PING_EVERY), err);
		if (result == FILL_ENDED)
			return 0;
		if (result == FILL_READ) {
			struct websocket_message message = { .is_binary = true,
							     .data = stream_peek(tunnel->stream) };
			websocket_put(tunnel->socket, message);
		} else if (err->kind == ERR_TIMEOUT) {
			websocket_put_ping(tunnel->socket);
		} else {
			return -1;
		}
		stream_discard(tunnel->stream);
		if (websocket_flush(tunnel->socket, err) < 0)
			return -1;
	}
}

static int send_text(struct tunnel *tunnel, const char *text, struct error *err)
{
	websocket_put(tunnel->socket, (struct websocket_message){ .data = bytes_of_text(text) });
	return websocket_flush(tunnel->socket, err);
}

static int announce_end(struct tunnel *tunnel, enum tunnel_role role, struct error *err)
{
	if (role == TUNNEL_CLIENT)
		return send_text(tunnel, "{\"type\":\"close_stdin\",\"seq\":1}", err);
	if (role == TUNNEL_HALF_CLOSING_SERVER &&
	    send_text(tunnel, "{\"type\":\"close_stdout\"}", err) == 0) {
		int64_t deadline = deadline_in(STALL_TIMEOUT);
		while (!tunnel->peer_has_ended && waitq_wait(&tunnel->changed, deadline))
			continue;
	}
	websocket_put_close(tunnel->socket, WS_NORMAL);
	return websocket_flush(tunnel->socket, err);
}

static void send_then_await(struct tunnel *tunnel, enum tunnel_role role, struct task *receiver)
{
	struct error err;
	if (send_all(tunnel, &err) < 0 || announce_end(tunnel, role, &err) < 0)
		return;
	task_await(receiver, role == TUNNEL_CLIENT ? NEVER : deadline_in(CLOSE_AWAITED));
}

void tunnel_run(struct websocket *socket, struct stream *stream, enum tunnel_role role)
{
	struct tunnel tunnel = { socket, stream, fiber_self() };
	struct task receiver;
	struct error err;
	if (task_start(&receiver, receive_all, &tunnel, &err) == 0)
		send_then_await(&tunnel, role, &receiver);
	task_clear(&receiver);
	fiber_clear_interrupt();
}
