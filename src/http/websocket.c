#include "http/websocket.h"

#include <openssl/sha.h>
#include <utlist.h>
#include <wslay/wslay.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/fiber.h"
#include "base/id.h"
#include "base/text.h"

#define SALT "258EAFA5-E914-47DA-95CA-C5AB0DC85B11" /* RFC 6455, section 1.3 */
#define STALL_TIMEOUT HOURS(1)

struct websocket {
	struct stream *stream;
	wslay_event_context_ptr codec;
	struct buffer in; /* messages: each a flag, a length and the data */
	size_t taken;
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
	struct bytes rest = stream_peek(socket->stream), piece;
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
			   int flags, void *socket)
{
	buffer_add(&((struct websocket *)socket)->out, bytes_of(from, size));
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

struct websocket *websocket_new(struct stream *stream, bool is_client)
{
	static const struct wslay_event_callbacks callbacks = { give_input, take_output, make_mask,
								.on_msg_recv_callback =
									on_message };
	struct websocket *socket = xzalloc(sizeof(*socket));
	socket->stream = stream;
	socket->is_client = is_client;
	if ((is_client ? wslay_event_context_client_init
		       : wslay_event_context_server_init)(&socket->codec, &callbacks, socket) != 0)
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

static int flush_by(struct websocket *socket, int64_t deadline, struct error *err)
{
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

int websocket_flush(struct websocket *socket, struct error *err)
{
	return flush_by(socket, deadline_in(STALL_TIMEOUT), err);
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

static int receive(struct websocket *socket, struct websocket_message *message, int64_t deadline,
		   int64_t silence, struct error *err)
{
	wslay_event_context_ptr codec = socket->codec;
	while (!next_message(socket, message)) {
		buffer_clear(&socket->in);
		socket->taken = 0;
		if (wslay_event_want_read(codec) && wslay_event_recv(codec) != 0)
			return violation(socket, err);
		if (socket->in.len)
			continue;
		/* The codec has queued a pong or a close. A writer that is stalled must not stop us
		 * reading. */
		bool is_closed = !wslay_event_want_read(codec),
		     can_wait = socket->is_writing && !is_closed &&
				wslay_event_get_queued_msg_count(codec) < 64;
		if (wslay_event_want_write(codec) && !can_wait &&
		    websocket_flush(socket, err) < 0 && !is_closed)
			return -1;
		if (is_closed) {
			if (wslay_event_get_close_received(codec))
				return 0;
			return violation(socket, err);
		}
		if (!stream_peek(socket->stream).len &&
		    stream_require(socket->stream, silence ? deadline_in(silence) : deadline, err) <
			    0)
			return -1;
	}
	return 1;
}

int websocket_receive(struct websocket *socket, struct websocket_message *message, int64_t deadline,
		      struct error *err)
{
	return receive(socket, message, deadline, 0, err);
}

int websocket_next(struct websocket *socket, struct websocket_message *message, int64_t silence,
		   struct error *err)
{
	return receive(socket, message, NEVER, silence, err);
}

/* After a close there is nobody to send to, and these do nothing. */
void websocket_put(struct websocket *socket, struct websocket_message message)
{
	wslay_event_queue_msg(socket->codec,
			      &(struct wslay_event_msg){ message.is_binary ? WSLAY_BINARY_FRAME
									   : WSLAY_TEXT_FRAME,
							 message.data.at, message.data.len });
}

void websocket_put_ping(struct websocket *socket)
{
	wslay_event_queue_msg(socket->codec,
			      &(struct wslay_event_msg){ WSLAY_PING, (const uint8_t *)"", 0 });
}

/* The codec would let a close overtake what is queued. */
void websocket_put_close(struct websocket *socket, enum websocket_status status)
{
	if (wslay_event_send(socket->codec) == 0)
		wslay_event_queue_close(socket->codec, (uint16_t)status, NULL, 0);
}

void websockets_close_all(enum websocket_status status)
{
	for (struct websocket *socket = sockets; socket; socket = socket->next) {
		websocket_put_close(socket, status);
		if (!socket->is_writing && !socket->is_broken &&
		    wslay_event_send(socket->codec) == 0)
			stream_try_write(socket->stream, buffer_bytes(&socket->out));
		socket->is_broken = true;
	}
}

int websocket_check_request(const struct h1_head *request, struct error *err)
{
	if (!h1_has_item(request, "Upgrade", "websocket") ||
	    !h1_has_item(request, "Connection", "upgrade"))
		return error_set(err, ERR_INVALID, "this route takes only a WebSocket");
	if (request->is_1_0 || !h1_body_done(&request->body) ||
	    h1_count(request, "Sec-WebSocket-Key") != 1 ||
	    !text_equal(h1_get(request, "Sec-WebSocket-Version"), "13"))
		return error_set(err, ERR_INVALID, "the WebSocket handshake is malformed");
	return 0;
}

void websocket_accept_value(const char *key, struct buffer *value)
{
	auto_free char *salted = xformat("%s" SALT, key);
	uint8_t hash[SHA_DIGEST_LENGTH];
	base64_encode(bytes_of(SHA1((uint8_t *)salted, strlen(salted), hash), sizeof(hash)), value);
}

bool websocket_is_accepted(const char *key, const struct h1_head *reply)
{
	scoped(buffer) expected = { 0 };
	websocket_accept_value(key, &expected);
	return h1_has_item(reply, "Upgrade", "websocket") &&
	       h1_has_item(reply, "Connection", "upgrade") &&
	       text_equal(h1_get(reply, "Sec-WebSocket-Accept"), buffer_text(&expected));
}
