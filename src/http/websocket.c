#include "http/websocket.h"

#include <utlist.h>
#include <wslay/wslay.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/id.h"
#include "base/text.h"

#define STALL_TIMEOUT HOURS(1)
#define QUEUED_MAX 64

struct websocket {
	struct stream *stream;
	wslay_event_context_ptr codec;
	struct buffer in; /* messages: each a flag, a length and the data */
	size_t taken;     /* of `in` */
	struct buffer out;
	bool is_client, is_writing, is_broken;
	struct waitq written;
	struct websocket *prev, *next;
};

static struct websocket *sockets;

/* Nothing more is read while a message waits, which is the back-pressure. */
static ssize_t give_input(wslay_event_context_ptr codec, uint8_t *into, size_t size, int flags,
			  void *context)
{
	struct websocket *socket = context;
	struct bytes rest = stream_peek(socket->stream);
	struct bytes piece;
	if (!rest.len || socket->in.len) {
		wslay_event_set_error(codec, WSLAY_ERR_WOULDBLOCK);
		return -1;
	}
	bytes_split(&rest, lesser(rest.len, size), &piece);
	memcpy(into, piece.at, piece.len);
	stream_keep(socket->stream, rest);
	return (ssize_t)piece.len;
}

static ssize_t take_output(wslay_event_context_ptr codec, const uint8_t *from, size_t size,
			   int flags, void *context)
{
	struct websocket *socket = context;
	buffer_add(&socket->out, bytes_of(from, size));
	return (ssize_t)size;
}

static int make_mask(wslay_event_context_ptr codec, uint8_t *mask, size_t size, void *socket)
{
	random_fill(mask, size);
	return 0;
}

static void on_message(wslay_event_context_ptr codec,
		       const struct wslay_event_on_msg_recv_arg *message, void *context)
{
	struct websocket *socket = context;
	if (wslay_is_ctrl_frame(message->opcode))
		return;
	buffer_add_uint(&socket->in, 1, message->opcode == WSLAY_BINARY_FRAME);
	buffer_add_uint(&socket->in, 4, message->msg_length);
	if (message->msg_length)
		buffer_add(&socket->in, bytes_of(message->msg, message->msg_length));
}

static int open_codec(struct websocket *socket)
{
	static const struct wslay_event_callbacks callbacks = {
		.recv_callback = give_input,
		.send_callback = take_output,
		.genmask_callback = make_mask,
		.on_msg_recv_callback = on_message,
	};
	if (socket->is_client)
		return wslay_event_context_client_init(&socket->codec, &callbacks, socket);
	return wslay_event_context_server_init(&socket->codec, &callbacks, socket);
}

struct websocket *websocket_new(struct stream *stream, bool is_client)
{
	struct websocket *socket = xzalloc(sizeof(*socket));
	socket->stream = stream;
	socket->is_client = is_client;
	if (open_codec(socket) != 0)
		abort();
	wslay_event_config_set_max_recv_msg_length(socket->codec, WEBSOCKET_MESSAGE_MAX);
	DL_APPEND(sockets, socket);
	return socket;
}

void websocket_free(struct websocket *socket)
{
	if (!socket)
		return;
	DL_DELETE(sockets, socket);
	wslay_event_context_free(socket->codec);
	buffer_clear(&socket->in);
	buffer_clear(&socket->out);
	free(socket);
}

int websocket_flush(struct websocket *socket, struct error *err)
{
	int64_t deadline = deadline_in(STALL_TIMEOUT);
	while (socket->is_writing)
		if (!waitq_wait(&socket->written, deadline))
			return error_set(err, ERR_UNAVAILABLE, "the peer does not read");
	if (socket->is_broken || wslay_event_send(socket->codec) != 0)
		return error_set(err, ERR_UNAVAILABLE, "the connection is broken");
	scoped(buffer) batch = socket->out;
	socket->out = (struct buffer){ 0 };
	socket->is_writing = true;
	socket->is_broken = stream_write(socket->stream, buffer_bytes(&batch), deadline, err) < 0;
	socket->is_writing = false;
	waitq_wake(&socket->written);
	if (socket->is_broken)
		return error_as(err, ERR_UNAVAILABLE);
	return 0;
}

static bool next_message(struct websocket *socket, struct websocket_message *message)
{
	struct bytes rest = buffer_bytes(&socket->in);
	uint64_t is_binary, length;
	if (!bytes_split(&rest, socket->taken, NULL) || !bytes_split_uint(&rest, 1, &is_binary) ||
	    !bytes_split_uint(&rest, 4, &length) || !bytes_split(&rest, length, &message->data))
		return false;
	message->is_binary = is_binary;
	socket->taken = socket->in.len - rest.len;
	return true;
}

/* The codec knows no status above 1011, and so takes a restarting server for a broken one. */
static int violation(const struct websocket *socket, struct error *err)
{
	if (socket->is_client)
		return error_set(err, ERR_UNAVAILABLE, "the server has ended the connection");
	return error_set(err, ERR_INVALID, "the client broke the WebSocket protocol");
}

/* Sends the pongs that the codec has queued. A stalled writer must not stop us from reading, so
 * while another fiber writes, some pongs may wait. */
static int send_pongs(struct websocket *socket, struct error *err)
{
	if (!wslay_event_want_write(socket->codec))
		return 0;
	if (socket->is_writing && wslay_event_get_queued_msg_count(socket->codec) < QUEUED_MAX)
		return 0;
	return websocket_flush(socket, err);
}

/* Sends the close that the codec has queued, if the peer still takes it. */
static enum websocket_result finish_closing(struct websocket *socket, struct error *err)
{
	if (wslay_event_want_write(socket->codec))
		websocket_flush(socket, err);
	if (wslay_event_get_close_received(socket->codec))
		return WS_CLOSED;
	return violation(socket, err);
}

/* If `silence` is not 0, each wait for input lasts that long, and `deadline` is ignored. */
static enum websocket_result receive(struct websocket *socket, struct websocket_message *message,
				     int64_t deadline, int64_t silence, struct error *err)
{
	wslay_event_context_ptr codec = socket->codec;
	while (!next_message(socket, message)) {
		buffer_clear(&socket->in);
		socket->taken = 0;
		if (wslay_event_want_read(codec) && wslay_event_recv(codec) != 0)
			return violation(socket, err);
		if (socket->in.len)
			continue;
		if (!wslay_event_want_read(codec))
			return finish_closing(socket, err);
		if (send_pongs(socket, err) < 0)
			return WS_FAILED;
		if (stream_peek(socket->stream).len)
			continue;
		if (silence)
			deadline = deadline_in(silence);
		if (stream_require(socket->stream, deadline, err) < 0)
			return WS_FAILED;
	}
	return WS_MESSAGE;
}

enum websocket_result websocket_receive(struct websocket *socket, struct websocket_message *message,
					int64_t deadline, struct error *err)
{
	return receive(socket, message, deadline, 0, err);
}

enum websocket_result websocket_next(struct websocket *socket, struct websocket_message *message,
				     int64_t silence, struct error *err)
{
	return receive(socket, message, NEVER, silence, err);
}

/* After a close, the codec drops every message and ping. */
void websocket_put(struct websocket *socket, struct websocket_message message)
{
	struct wslay_event_msg frame = {
		.opcode = message.is_binary ? WSLAY_BINARY_FRAME : WSLAY_TEXT_FRAME,
		.msg = message.data.at,
		.msg_length = message.data.len,
	};
	wslay_event_queue_msg(socket->codec, &frame);
}

void websocket_put_ping(struct websocket *socket)
{
	struct wslay_event_msg frame = { .opcode = WSLAY_PING, .msg = (const uint8_t *)"" };
	wslay_event_queue_msg(socket->codec, &frame);
}

/* Encodes what is queued first, because the codec would let the close overtake it. */
void websocket_put_close(struct websocket *socket, enum websocket_status status)
{
	if (wslay_event_send(socket->codec) == 0)
		wslay_event_queue_close(socket->codec, (uint16_t)status, NULL, 0);
}

void websockets_close_all(enum websocket_status status)
{
	for (struct websocket *socket = sockets; socket; socket = socket->next) {
		websocket_put_close(socket, status);
		if (!socket->is_broken && wslay_event_send(socket->codec) == 0)
			stream_try_write(socket->stream, buffer_bytes(&socket->out));
		socket->is_broken = true;
	}
}
