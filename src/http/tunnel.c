#include "http/tunnel.h"

#include "base/json.h"
#include "base/task.h"
#include "base/text.h"

#define PING_EVERY SECONDS(30)
#define CLOSE_AWAITED SECONDS(30)
#define STALL_TIMEOUT HOURS(24)

struct tunnel {
	struct websocket *socket;
	struct stream *stream;
	struct fiber *sender;
	bool peer_has_ended;
	struct waitq changed;
};

static bool ends_input(struct bytes text)
{
	json_auto_t *message = text.len < KIB(1) ? json_parse(text, &(struct error){ 0 }) : NULL;
	return text_among(json_get_text(message, "type"), STRINGS("close_stdin", "close_stdout"));
}

/* A stream that no longer reads may still have something to say. */
static void receive(void *arg)
{
	struct tunnel *tunnel = arg;
	struct websocket_message message;
	struct error err;
	int got;
	while ((got = websocket_receive(tunnel->socket, &message, NEVER, &err)) > 0) {
		if (message.is_binary)
			stream_write(tunnel->stream, message.data, deadline_in(STALL_TIMEOUT),
				     &err);
		if (!message.is_binary && ends_input(message.data)) {
			stream_end_output(tunnel->stream);
			tunnel->peer_has_ended = true;
			waitq_wake(&tunnel->changed);
		}
	}
	if (got < 0)
		stream_reset(tunnel->stream);
	fiber_interrupt(tunnel->sender);
}

static int send_all(struct tunnel *tunnel, struct error *err)
{
	for (;;) {
		int got = stream_fill(tunnel->stream, deadline_in(PING_EVERY), err);
		if (got == 0 || (got < 0 && err->kind != ERR_TIMEOUT))
			return got;
		if (got > 0)
			websocket_put(tunnel->socket, (struct websocket_message){
							      true, stream_peek(tunnel->stream) });
		else
			websocket_put_ping(tunnel->socket);
		stream_keep(tunnel->stream, bytes_of("", 0));
		if (websocket_flush(tunnel->socket, err) < 0)
			return -1;
	}
}

static int say(struct tunnel *tunnel, const char *text, struct error *err)
{
	websocket_put(tunnel->socket, (struct websocket_message){ false, bytes_of_text(text) });
	return websocket_flush(tunnel->socket, err);
}

static int announce_end(struct tunnel *tunnel, enum tunnel_role role, struct error *err)
{
	if (role == TUNNEL_CLIENT)
		return say(tunnel, "{\"type\":\"close_stdin\",\"seq\":1}", err);
	if (role == TUNNEL_HALF_CLOSING_SERVER &&
	    say(tunnel, "{\"type\":\"close_stdout\"}", err) == 0) {
		int64_t deadline = deadline_in(STALL_TIMEOUT);
		while (!tunnel->peer_has_ended && waitq_wait(&tunnel->changed, deadline))
			continue;
	}
	websocket_put_close(tunnel->socket, WS_NORMAL);
	return websocket_flush(tunnel->socket, err);
}

void tunnel_run(struct websocket *socket, struct stream *stream, enum tunnel_role role)
{
	struct tunnel tunnel = { socket, stream, fiber_self() };
	struct task receiver;
	struct error err;
	if (task_start(&receiver, receive, &tunnel, &err) == 0 && send_all(&tunnel, &err) == 0 &&
	    announce_end(&tunnel, role, &err) == 0)
		task_await(&receiver, role == TUNNEL_CLIENT ? NEVER : deadline_in(CLOSE_AWAITED));
	task_clear(&receiver);
	fiber_clear_interrupt();
}
