#include "http/message.h"

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/text.h"

#define UPLOAD_STALL_TIMEOUT MINUTES(15)
#define UPLOAD_CHUNK_SIZE KIB(64)

int http_read_request(struct stream *stream, struct h1_head *head, int64_t deadline,
		      struct error *err)
{
	for (;;) {
		struct bytes in = stream_peek(stream);
		enum h1_result result = h1_parse_request(&in, head, err);
		stream_keep(stream, in);
		if (result == H1_FAILED)
			return -1;
		if (result == H1_PARSED)
			return 0;
		if (stream_require(stream, deadline, err) < 0)
			return -1;
	}
}

int http_read_response(struct stream *stream, bool to_head_request, struct h1_head *head,
		       int64_t deadline, struct error *err)
{
	for (;;) {
		struct bytes in = stream_peek(stream);
		enum h1_result result = h1_parse_response(&in, to_head_request, head, err);
		stream_keep(stream, in);
		if (result == H1_FAILED)
			return -1;
		if (result == H1_PARSED)
			return 0;
		if (stream_await(stream, deadline, err) < 0 ||
		    stream_require(stream, deadline, err) < 0)
			return -1;
	}
}

int http_read_some(struct stream *stream, struct h1_body *body, struct bytes *data,
		   int64_t deadline, struct error *err)
{
	for (;;) {
		struct bytes in = stream_peek(stream);
		if (h1_body_next(body, &in, data, err) < 0)
			return -1;
		stream_keep(stream, in);
		if (data->len || h1_body_done(body))
			return 0;
		enum fill_result result = stream_fill(stream, deadline, err);
		if (result == FILL_FAILED)
			return -1;
		if (result == FILL_ENDED && body->framing == H1_UNTIL_CLOSE)
			return 0;
		if (result == FILL_ENDED)
			return error_set(err, ERR_UNAVAILABLE,
					 "the connection closed inside a body");
	}
}

int http_read_all(struct stream *stream, struct h1_body *body, size_t max, struct buffer *out,
		  int64_t deadline, struct error *err)
{
	for (;;) {
		struct bytes data;
		if (out->len + body->left > max)
			return error_set(err, ERR_TOO_LARGE, "the body is over %zu bytes", max);
		if (http_read_some(stream, body, &data, deadline, err) < 0)
			return -1;
		if (!data.len)
			return 0;
		buffer_add(out, data);
	}
}

struct upload {
	struct stream *stream;
	struct buffer pending;
	bool is_refused;
};

static int send_chunks(struct stream *stream, struct bytes chunks, struct error *err)
{
	/* A server that has closed its side has answered, and drops whatever else comes. */
	if (stream_peer_closed(stream))
		return error_set(err, ERR_UNAVAILABLE, "the server closed the connection");
	return stream_write(stream, chunks, deadline_in(UPLOAD_STALL_TIMEOUT), err);
}

static int send_pending(struct upload *upload, bool is_last, struct error *err)
{
	scoped(buffer) out = { 0 };
	if (upload->pending.len)
		h1_put_chunk(&out, buffer_bytes(&upload->pending));
	if (is_last)
		h1_put_chunk(&out, bytes_of("", 0));
	buffer_drop(&upload->pending, SIZE_MAX);
	int result = send_chunks(upload->stream, buffer_bytes(&out), err);
	upload->is_refused = result < 0;
	return result;
}

static int put_upload(void *context, struct bytes piece, struct error *err)
{
	struct upload *upload = context;
	buffer_add(&upload->pending, piece);
	if (upload->pending.len < UPLOAD_CHUNK_SIZE)
		return 0;
	return send_pending(upload, false, err);
}

/* An upload that the server stops taking is no failure here, because the response says why. */
static int send_produced(struct stream *stream, const struct http_request *request,
			 struct error *err)
{
	struct upload upload = { stream };
	struct byte_sink sink = { put_upload, &upload };
	int result = request->produce(request->context, &sink, err);
	if (result >= 0)
		result = send_pending(&upload, true, err);
	buffer_clear(&upload.pending);
	return upload.is_refused ? 0 : result;
}

static void put_request(struct buffer *out, const struct http_request *request)
{
	buffer_printf(out, "%s %s HTTP/1.1\r\n", request->method, request->target);
	h1_put_field(out, "Host", request->host);
	buffer_add(out, request->fields);
	if (request->content_type) {
		h1_put_field(out, "Content-Type", request->content_type);
		if (request->produce)
			h1_put_field(out, "Transfer-Encoding", "chunked");
		else
			buffer_printf(out, "Content-Length: %zu\r\n", request->body.len);
	}
	buffer_add_text(out, "\r\n");
	buffer_add(out, request->body);
}

int http_ask(struct stream *stream, const struct http_request *request, struct h1_head *response,
	     int64_t deadline, struct error *err)
{
	scoped(buffer) out = { 0 };
	put_request(&out, request);
	int64_t began = now_ms();
	if (stream_write(stream, buffer_bytes(&out), deadline, err) < 0)
		return -1;
	if (request->produce) {
		if (send_produced(stream, request, err) < 0)
			return -1;
		deadline += now_ms() - began;
	}

	bool is_head = text_equal(request->method, "HEAD");
	do {
		h1_head_clear(response);
		if (http_read_response(stream, is_head, response, deadline, err) < 0)
			return -1;
	} while (response->status < 200 && response->status != 101);
	return 0;
}

int http_open_tunnel(struct stream *stream, const struct endpoint *origin, const char *login,
		     int64_t deadline, struct error *err)
{
	scoped(buffer) fields = { 0 };
	if (login) {
		scoped(buffer) value = { 0 };
		buffer_add_text(&value, "Basic ");
		base64_encode(bytes_of_text(login), &value);
		h1_put_field(&fields, "Proxy-Authorization", buffer_text(&value));
	}
	auto_free char *authority = xformat("%s:%s", origin->host, origin->port);
	struct http_request request = {
		.method = "CONNECT",
		.target = authority,
		.host = authority,
		.fields = buffer_bytes(&fields),
	};
	scoped(h1_head) reply = { 0 };
	if (http_ask(stream, &request, &reply, deadline, err) < 0)
		return error_as(err, ERR_UNAVAILABLE);
	if (reply.status / 100 != 2)
		return error_set(err, ERR_UNAVAILABLE, "the upstream proxy answered %d",
				 reply.status);
	return 0;
}
