/* One request to a server: its record, its body and its reply. */
#include <inttypes.h>

#include "base/text.h"
#include "http/message.h"
#include "http/server_private.h"

/* Large bodies share a budget. Small ones are always read, so nobody can crowd them out. */
#define SMALL_BODY KIB(32)
#define BODY_BYTES_IN_ALL MIB(256)
#define REPLY_PIECE KIB(256) /* other fibers may run between two */

#define BODY_TIMEOUT SECONDS(30)
#define UPLOAD_SILENCE_TIMEOUT MINUTES(5)
#define REPLY_TIMEOUT SECONDS(30)
#define STREAM_STALL_TIMEOUT HOURS(1)

static http_observer *observe;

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

static void remove_field(struct h1_head *head, const char *name)
{
	size_t kept = 0;
	for (size_t i = 0; i < head->field_count; i++)
		if (strcasecmp(head->fields[i].name, name) != 0)
			head->fields[kept++] = head->fields[i];
	head->field_count = kept;
}

/* Makes a field's value the call's id, if the field is there and well-formed. */
static void adopt_id(struct http_call *call, const char *field)
{
	const char *id = h1_get(&call->head, field);
	if (text_made_of(id, LETTERS DIGITS "._:-", 1, sizeof(call->record.id) - 1))
		text_copy(call->record.id, id);
}

static void open_record(struct http_call *call)
{
	call->record.began_us = now_us();
	text_copy(call->record.id, id_new("req_").text);
	adopt_id(call, "X-Correlation-Id");
	adopt_id(call, "X-Request-Id");
	if (call->connection->server->privacy == TLS_FROM_A_PROXY)
		adopt_id(call, REQUEST_ID_FIELD);
	remove_field(&call->head, REQUEST_ID_FIELD);
}

static void close_record(struct http_call *call)
{
	if (call->taken.status) {
		call->record.status = call->taken.status;
		call->record.answered_us = call->taken.answered_us;
	}
	if (observe && !call->record.is_internal)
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
	while (call->body.len + call->head.body.left <= max) {
		struct bytes data;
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

/* Sends 100 Continue, once, to a client that waits for it. */
static int send_continue(struct http_call *call, struct error *err)
{
	bool is_awaited = !call->continued && !call->head.is_1_0 &&
			  h1_has_item(&call->head, "Expect", "100-continue");
	call->continued = true;
	if (!is_awaited)
		return 0;
	buffer_add_text(&call->out, "HTTP/1.1 100 Continue\r\n\r\n");
	return send_out(call, REPLY_TIMEOUT, err);
}

/* A time-out while a body is read is the client's fault. */
static int blame_client(struct error *err)
{
	if (err->kind == ERR_TIMEOUT)
		return error_set(err, ERR_STALLED, "the body came too slowly");
	return -1;
}

static int next_body_piece(void *context, struct bytes *piece, struct error *err)
{
	struct http_call *call = context;
	if (send_continue(call, err) < 0 ||
	    http_read_some(call->connection->stream, &call->head.body, piece,
			   deadline_in(UPLOAD_SILENCE_TIMEOUT), err) < 0)
		return blame_client(err);
	return 0;
}

struct byte_source http_call_source(struct http_call *call)
{
	return (struct byte_source){ next_body_piece, call };
}

bool http_call_is_secure(const struct http_call *call)
{
	return call->connection->is_secure && call->connection->server->privacy != TLS_FROM_A_PROXY;
}

int http_call_body(struct http_call *call, size_t max, struct bytes *body, struct error *err)
{
	/* A client is not invited to send a body that is already known to be too large. */
	if (call->head.body.left <= max && send_continue(call, err) < 0)
		return blame_client(err);
	if (read_body(call, max, err) < 0)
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
	if (!h1_body_done(&call->head.body) || call->taken.stream)
		call->keep_alive = false;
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
	do {
		struct bytes piece = { 0 };
		bytes_split(&body, lesser(body.len, REPLY_PIECE), &piece);
		buffer_add(&call->out, piece);
		struct error ignored;
		if (send_out(call, deadline - now_ms(), &ignored) < 0)
			return;
	} while (body.len);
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
	struct error ignored;
	if (call->head.is_1_0) /* where a close would look like the end */
		stream_reset(call->connection->stream);
	else
		send_out(call, REPLY_TIMEOUT, &ignored);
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

void http_call_clear(struct http_call *call)
{
	http_call_drop_body(call);
	h1_head_clear(&call->head);
	h1_channel_clear(&call->taken);
	buffer_clear(&call->fields);
	buffer_clear(&call->out);
	http_call_ignore_hangup(call);
	fiber_clear_interrupt();
}

bool http_call_serve(struct http_call *call)
{
	struct http_server *server = call->connection->server;
	struct error ignored;
	call->keep_alive = call->head.keep_alive;
	open_record(call);
	server->handlers->serve(call, server->context);
	if (call->chunked)
		h1_put_chunk(&call->out, bytes_of("", 0));
	if (call->streaming)
		send_out(call, STREAM_STALL_TIMEOUT, &ignored);
	close_record(call);
	if (call->taken.stream)
		return h1_channel_reusable(&call->taken);
	return call->keep_alive && !call->broken && !call->left;
}

void http_call_refuse(struct http_call *call, const struct error *why)
{
	struct http_server *server = call->connection->server;
	open_record(call);
	server->handlers->refuse(call, why, server->context);
	close_record(call);
}
