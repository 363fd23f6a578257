#include "http/server.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/text.h"
#include "http/message.h"
#include "http/tls.h"
#include "net/socket.h"

#define TLS_HANDSHAKE_RECORD 0x16
#define CONNECTIONS_MAX 8192
/* Large bodies share a budget. Small ones are always read, so nobody can crowd them out. */
#define SMALL_BODY KIB(32)
#define BODY_BYTES_IN_ALL MIB(256)

#define HEAD_TIMEOUT SECONDS(10)
#define BODY_TIMEOUT SECONDS(30)
#define UPLOAD_SILENCE_TIMEOUT MINUTES(5)
#define REPLY_TIMEOUT SECONDS(30)
#define REPLY_PIECE KIB(256)    /* other fibers may run between two */
#define IDLE_TIMEOUT MINUTES(6) /* SDKs reuse a connection for up to five */
#define STREAM_STALL_TIMEOUT HOURS(1)

struct connection {
	struct http_server *server;
	struct stream *stream;
	struct connection *prev, *next;
	bool is_secure, is_own, is_waiting;
};

struct http_server {
	struct watch *listener;
	SSL_CTX *tls;
	enum http_privacy privacy;
	const struct http_handlers *handlers;
	void *context;
	size_t connection_count, connections_max;
	size_t body_bytes;
	/* Connections that wait for a request, oldest first. They make way when we are full. */
	struct connection *waiting;
};

struct http_call {
	struct connection *connection;
	struct h1_head head;
	struct buffer body, fields, out;
	bool keep_alive, continued, streaming, chunked, broken;
	uint64_t left; /* of a reply of known length */
	struct h1_channel taken;
	struct http_record record;
};

static http_observer *observe;

static void set_waiting(struct connection *connection, bool waiting)
{
	struct http_server *server = connection->server;
	if (connection->is_waiting)
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on that list
		DL_DELETE(server->waiting, connection);
	connection->is_waiting = waiting;
	if (waiting)
		DL_APPEND(server->waiting, connection);
}

const struct h1_head *http_call_head(const struct http_call *call)
{
	return &call->head;
}

struct http_record *http_call_record(struct http_call *call)
{
	return &call->record;
}

void http_observe(http_observer *observer)
{
	observe = observer;
}

static void open_record(struct http_call *call)
{
	struct h1_head *head = &call->head;
	bool is_relayed = call->connection->server->privacy == TLS_FROM_A_PROXY;
	const char *const given[] = {
		h1_get(head, "X-Correlation-Id"),
		h1_get(head, "X-Request-Id"),
		is_relayed ? h1_get(head, REQUEST_ID_FIELD) : NULL,
	}; /* the last wins */
	call->record.began_us = now_us();
	text_copy(call->record.id, id_new("req_").text);
	FOREACH(id, given)
		if (text_made_of(*id, LETTERS DIGITS "._:-", 1, 128))
			text_copy(call->record.id, *id);
	size_t kept = 0;
	for (size_t i = 0; i < head->field_count; i++)
		if (strcasecmp(head->fields[i].name, REQUEST_ID_FIELD) != 0)
			head->fields[kept++] = head->fields[i];
	head->field_count = kept;
}

static void close_record(struct http_call *call)
{
	if (call->taken.status) {
		call->record.status = call->taken.status;
		call->record.answered_us = call->taken.answered_us;
	}
	if (observe)
		observe(&call->head, &call->record);
}

static void put_status(struct http_call *call, int status)
{
	call->record.status = status;
	call->record.answered_us = now_us();
	buffer_printf(&call->out, "HTTP/1.1 %d %s\r\n", status, h1_reason(status));
}

static int send_bytes(struct http_call *call, struct bytes data, int64_t timeout, struct error *err)
{
	if (call->broken)
		return error_set(err, ERR_UNAVAILABLE, "the client has gone");
	call->broken = stream_write(call->connection->stream, data, deadline_in(timeout), err) < 0;
	return call->broken ? -1 : 0;
}

static int send_out(struct http_call *call, int64_t timeout, struct error *err)
{
	int result = send_bytes(call, buffer_bytes(&call->out), timeout, err);
	buffer_clear(&call->out);
	return result;
}

static int read_body(struct http_call *call, size_t max, struct error *err)
{
	struct http_server *server = call->connection->server;
	int64_t deadline = deadline_in(BODY_TIMEOUT);
	for (struct bytes data; call->body.len + call->head.body.left <= max;) {
		if (http_read_some(call->connection->stream, &call->head.body, &data, deadline,
				   err) < 0)
			return -1;
		if (!data.len)
			return 0;
		if (call->body.len + data.len > SMALL_BODY &&
		    server->body_bytes > BODY_BYTES_IN_ALL)
			return error_set(err, ERR_UNAVAILABLE, "too many large requests at once");
		buffer_add(&call->body, data);
		server->body_bytes += data.len;
	}
	return error_set(err, ERR_TOO_LARGE, "the body is over %zu bytes", max);
}

void http_call_drop_body(struct http_call *call)
{
	call->connection->server->body_bytes -= call->body.len;
	buffer_clear(&call->body);
}

static int ask_for_body(struct http_call *call, struct error *err)
{
	bool is_awaited = !call->continued && !call->head.is_1_0 &&
			  h1_has_item(&call->head, "Expect", "100-continue");
	call->continued = true;
	if (!is_awaited)
		return 0;
	buffer_add_text(&call->out, "HTTP/1.1 100 Continue\r\n\r\n");
	return send_out(call, REPLY_TIMEOUT, err);
}

static int blame_client(struct error *err)
{
	if (err->kind == ERR_TIMEOUT)
		return error_set(err, ERR_STALLED, "the body came too slowly");
	return -1;
}

static int next_of_body(void *context, struct bytes *piece, struct error *err)
{
	struct http_call *call = context;
	if (ask_for_body(call, err) < 0 ||
	    http_read_some(call->connection->stream, &call->head.body, piece,
			   deadline_in(UPLOAD_SILENCE_TIMEOUT), err) < 0)
		return blame_client(err);
	return 0;
}

struct byte_source http_call_source(struct http_call *call)
{
	return (struct byte_source){ next_of_body, call };
}

bool http_call_is_secure(const struct http_call *call)
{
	return call->connection->is_secure && call->connection->server->privacy != TLS_FROM_A_PROXY;
}

int http_call_body(struct http_call *call, size_t max, struct bytes *body, struct error *err)
{
	if ((call->head.body.left <= max && ask_for_body(call, err) < 0) ||
	    read_body(call, max, err) < 0)
		return blame_client(err);
	*body = buffer_bytes(&call->body);
	return 0;
}

void http_call_interrupt_on_hangup(struct http_call *call)
{
	watch_hangup(stream_watch(call->connection->stream), fiber_self());
}

void http_call_ignore_hangup(struct http_call *call)
{
	watch_hangup(stream_watch(call->connection->stream), NULL);
}

void http_add_field(struct http_call *call, const char *name, const char *value)
{
	h1_put_field(&call->fields, name, value);
}

static void put_head(struct http_call *call, int status, const char *content_type)
{
	/* After a body that was not read, the next request cannot be found. */
	call->keep_alive =
		call->keep_alive && h1_body_done(&call->head.body) && !call->taken.stream;
	put_status(call, status);
	if (content_type)
		h1_put_field(&call->out, "Content-Type", content_type);
	h1_put_field(&call->out, "X-Content-Type-Options", "nosniff");
	if (!call->keep_alive)
		h1_put_field(&call->out, "Connection", "close");
	buffer_add(&call->out, buffer_bytes(&call->fields));
	buffer_add_text(&call->out, "\r\n");
}

void http_reply(struct http_call *call, int status, const char *content_type, struct bytes body)
{
	if (status != 204)
		buffer_printf(&call->fields, "Content-Length: %zu\r\n", body.len);
	put_head(call, status, content_type);
	if (text_equal(call->head.method, "HEAD"))
		body.len = 0;
	int64_t deadline = deadline_in(REPLY_TIMEOUT);
	struct error gone;
	do {
		struct bytes piece = { 0 };
		bytes_split(&body, lesser(body.len, REPLY_PIECE), &piece);
		buffer_add(&call->out, piece);
	} while (send_out(call, deadline - now_ms(), &gone) == 0 && body.len);
}

void http_begin_stream(struct http_call *call, int status, const char *content_type)
{
	if (!call->head.is_1_0)
		http_add_field(call, "Transfer-Encoding", "chunked");
	put_head(call, status, content_type);
	call->streaming = true;
	call->chunked = !call->head.is_1_0 && !text_equal(call->head.method, "HEAD");
}

void http_begin_sized(struct http_call *call, int status, const char *content_type, uint64_t length)
{
	buffer_printf(&call->fields, "Content-Length: %" PRIu64 "\r\n", length);
	put_head(call, status, content_type);
	call->streaming = true;
	call->left = text_equal(call->head.method, "HEAD") ? 0 : length;
}

int http_write_stream(struct http_call *call, struct bytes data, struct error *err)
{
	call->left -= lesser(call->left, data.len);
	if (!call->chunked && !call->out.len)
		return send_bytes(call, data, STREAM_STALL_TIMEOUT, err);
	if (!call->chunked)
		buffer_add(&call->out, data);
	else if (data.len)
		h1_put_chunk(&call->out, data);
	return send_out(call, STREAM_STALL_TIMEOUT, err);
}

void http_break_off(struct http_call *call)
{
	if (call->head.is_1_0) /* where a close would look like the end */
		stream_reset(call->connection->stream);
	else
		send_out(call, REPLY_TIMEOUT, &(struct error){ 0 });
	call->broken = true;
}

struct h1_channel *http_call_take(struct http_call *call)
{
	call->taken = h1_channel_after(call->connection->stream, &call->head);
	return &call->taken;
}

struct stream *http_call_switch(struct http_call *call, int status, struct error *err)
{
	put_status(call, status);
	buffer_printf(&call->out, "%s\r\n", buffer_text(&call->fields));
	call->keep_alive = false;
	http_call_ignore_hangup(call);
	if (send_out(call, REPLY_TIMEOUT, err) < 0)
		return NULL;
	return call->connection->stream;
}

static void http_call_clear(struct http_call *call)
{
	http_call_drop_body(call);
	h1_head_clear(&call->head);
	h1_channel_clear(&call->taken);
	buffer_clear(&call->fields);
	buffer_clear(&call->out);
	http_call_ignore_hangup(call);
	fiber_clear_interrupt();
}

/* True if the connection can take another request. */
static bool serve_one(struct connection *connection, int64_t idle_timeout)
{
	struct http_server *server = connection->server;
	struct stream *stream = connection->stream;
	scoped(http_call) call = { .connection = connection };
	struct error err;
	set_waiting(connection, true);
	if (!stream_peek(stream).len && stream_require(stream, deadline_in(idle_timeout), &err) < 0)
		return false;
	if (http_read_request(stream, &call.head, deadline_in(HEAD_TIMEOUT), &err) < 0) {
		if (err.kind == ERR_TIMEOUT)
			error_set(&err, ERR_STALLED, "the request came too slowly");
		h1_head_clear(&call.head);
		if (err.kind == ERR_UNAVAILABLE)
			return false;
		open_record(&call);
		server->handlers->refuse(&call, &err, server->context);
		close_record(&call);
		return false;
	}
	set_waiting(connection, false);
	call.keep_alive = call.head.keep_alive;
	open_record(&call);
	server->handlers->serve(&call, server->context);
	if (call.chunked)
		h1_put_chunk(&call.out, bytes_of("", 0));
	if (call.streaming)
		send_out(&call, STREAM_STALL_TIMEOUT, &err);
	close_record(&call);
	if (call.taken.stream)
		return h1_channel_reusable(&call.taken);
	return call.keep_alive && !call.broken && !call.left;
}

/* No HTTP request begins as a TLS handshake does. */
static bool settle_privacy(struct connection *connection)
{
	struct stream *stream = connection->stream;
	struct error err;
	set_waiting(connection, true);
	if (stream_require(stream, deadline_in(HEAD_TIMEOUT), &err) < 0)
		return false;
	if (connection->is_own)
		return true;
	connection->is_secure = connection->server->privacy == TLS_OR_PLAIN
					? stream_peek(stream).at[0] == TLS_HANDSHAKE_RECORD
					: connection->server->privacy != ONLY_PLAIN;
	return !connection->is_secure || tls_accept(stream, connection->server->tls, &err) == 0;
}

static void serve_connection(void *arg)
{
	struct connection *connection = arg;
	if (settle_privacy(connection))
		for (int64_t idle_timeout = HEAD_TIMEOUT; serve_one(connection, idle_timeout);)
			idle_timeout = IDLE_TIMEOUT;
	set_waiting(connection, true);
	stream_linger(connection->stream);
	set_waiting(connection, false);
	stream_free(connection->stream);
	connection->server->connection_count--;
	free(connection);
}

/* Takes the stream, also on failure. */
static int admit(struct http_server *server, struct stream *accepted, bool is_own,
		 struct error *err)
{
	owned(stream) stream = accepted;
	if (!stream)
		return -1;
	auto_free struct connection *connection = xzalloc(sizeof(*connection));
	*connection = (struct connection){ .server = server, .stream = stream, .is_own = is_own };
	if (fiber_spawn(serve_connection, connection, err) < 0)
		return -1;
	server->connection_count++;
	stream = NULL;
	connection = NULL;
	return 0;
}

struct stream *http_call_loop_back(struct http_call *call, struct error *err)
{
	struct stream *ends[2];
	if (stream_pair(ends, KIB(128), err) < 0)
		return NULL;
	owned(stream) ours = ends[0];
	if (admit(call->connection->server, ends[1], true, err) < 0)
		return NULL;
	return take(ours);
}

static void make_way(struct http_server *server)
{
	struct connection *oldest = server->waiting;
	if (oldest) {
		set_waiting(oldest, false);
		stream_abort(oldest->stream);
	}
	fiber_sleep(oldest ? 1 : 20);
}

static void accept_forever(void *arg)
{
	struct http_server *server = arg;
	while (watch_readable(server->listener, NEVER)) {
		struct error err;
		if (server->connection_count >= server->connections_max ||
		    (admit(server, tcp_accept(watch_fd(server->listener), &err), false, &err) < 0 &&
		     err.kind == ERR_CAPACITY))
			make_way(server);
	}
}

struct http_server *http_server_start(int listener, SSL_CTX *tls, enum http_privacy privacy,
				      const struct http_handlers *handlers, void *context,
				      struct error *err)
{
	owned(watch) watch = watch_new(listener, err);
	auto_free struct http_server *server = xzalloc(sizeof(*server));
	if (!watch || fiber_spawn(accept_forever, server, err) < 0)
		return NULL;
	/* Half of the descriptors stay for sandboxes and the store. */
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);
	*server = (struct http_server){
		.listener = take(watch),
		.tls = tls,
		.privacy = privacy,
		.handlers = handlers,
		.context = context,
		.connections_max = lesser(files.rlim_cur / 2, CONNECTIONS_MAX),
	};
	return take(server);
}
