/* What nghttp2 reports of frames, turned into the state of streams. */
#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "http/h2_private.h"

#define RESET_STREAM NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *h2)
{
	if (frame->hd.type != NGHTTP2_HEADERS)
		return RESET_STREAM;
	if (frame->headers.cat == NGHTTP2_HCAT_REQUEST)
		h2_stream_set_id(h2_stream_new(h2), frame->hd.stream_id);
	struct h2_stream *stream = h2_stream_find(h2, frame->hd.stream_id);
	if (!stream || stream->arriving || stream->head_count == COUNT(stream->heads))
		return RESET_STREAM;
	stream->arriving = xzalloc(sizeof(*stream->arriving));
	stream->arriving_bytes = 0;
	return 0;
}

static struct bytes without_blanks(struct bytes text)
{
	while (text.len && isblank(text.at[0]))
		bytes_split(&text, 1, NULL);
	while (text.len && isblank(text.at[text.len - 1]))
		text.len--;
	return text;
}

static bool add_field(struct envelope *envelope, const char *name, const char *value,
		      bool is_sensitive)
{
	struct error err;
	if (envelope_add(envelope, name, value, &err) < 0)
		return false;
	envelope_last(envelope)->is_sensitive = is_sensitive;
	return true;
}

/* RFC 9113, section 8.2.3: HTTP/1.1 wants all cookies in one field. */
static void collect_cookie(struct h2_stream *stream, struct bytes value, bool is_sensitive)
{
	if (stream->cookie.len)
		buffer_add_text(&stream->cookie, "; ");
	buffer_add(&stream->cookie, value);
	stream->cookie_is_sensitive |= is_sensitive;
}

/* Returns false if the field is unacceptable. nghttp2 has checked which pseudo-fields there are,
 * and that Content-Length is sound. */
static bool take_field(struct h2_stream *stream, struct bytes raw_name, struct bytes raw_value,
		       bool is_sensitive)
{
	struct envelope *envelope = stream->arriving;
	struct h1_head *head = &envelope->head;
	raw_value = without_blanks(raw_value);
	const char *name = envelope_keep(envelope, raw_name);
	const char *value = envelope_keep(envelope, raw_value);
	if (strlen(value) != raw_value.len || !h1_value_valid(value))
		return false;
	if (text_equal(name, ":method")) {
		head->method = value;
		return h1_is_token(value) && raw_value.len <= H1_METHOD_MAX;
	}
	if (text_equal(name, ":path")) {
		head->target = value;
		return h1_is_target(value);
	}
	if (text_equal(name, ":status")) { /* nghttp2 takes any three digits */
		head->status = (int)strtol(value, NULL, 10);
		return head->status >= 100;
	}
	if (text_equal(name, ":authority")) {
		envelope->authority = value;
		return true;
	}
	if (text_equal(name, ":scheme"))
		return true;
	if (text_equal(name, "cookie")) {
		collect_cookie(stream, raw_value, is_sensitive);
		return true;
	}
	return add_field(envelope, name, value, is_sensitive);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
		     void *h2)
{
	struct h2_stream *stream = h2_stream_find(h2, frame->hd.stream_id);
	if (!stream || !stream->arriving)
		return RESET_STREAM;
	stream->arriving_bytes += name_length + value_length + 4;
	if (stream->arriving_bytes > H1_HEAD_MAX)
		return RESET_STREAM;
	if (!take_field(stream, bytes_of(name, name_length), bytes_of(value, value_length),
			flags & NGHTTP2_NV_FLAG_NO_INDEX))
		return RESET_STREAM;
	return 0;
}

static int on_invalid_header(nghttp2_session *session, const nghttp2_frame *frame,
			     const uint8_t *name, size_t name_length, const uint8_t *value,
			     size_t value_length, uint8_t flags, void *h2)
{
	return RESET_STREAM;
}

/* Returns false if the envelope has no room for the cookies. */
static bool add_cookies(struct h2_stream *stream, struct envelope *envelope)
{
	if (!stream->cookie.len)
		return true;
	const char *value = envelope_keep(envelope, buffer_bytes(&stream->cookie));
	buffer_clear(&stream->cookie);
	return add_field(envelope, "cookie", value, stream->cookie_is_sensitive);
}

static void finish_head(struct h2_stream *stream)
{
	struct h2 *h2 = stream->h2;
	struct envelope *envelope = take(stream->arriving);
	bool is_whole = add_cookies(stream, envelope);
	if (stream->head_done) {
		stream->trailers = envelope;
		return;
	}
	stream->head_done = h2->accept || envelope->head.status >= 200;
	envelope->has_body = stream->head_done && !stream->in_ended;
	stream->heads[stream->head_count++] = envelope;
	if (!h2->accept)
		return;

	stream->has_owner = is_whole && h2->accept(h2->context, &stream->channel, envelope);
	if (stream->has_owner)
		h2->channels++;
	else
		nghttp2_submit_rst_stream(h2->session, 0, stream->id, NGHTTP2_REFUSED_STREAM);
}

static bool ends_stream(const nghttp2_frame *frame)
{
	return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
	       frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *h2)
{
	struct h2_stream *stream = h2_stream_find(h2, frame->hd.stream_id);
	if (!stream)
		return 0;
	if (ends_stream(frame))
		stream->in_ended = true;
	if (frame->hd.type == NGHTTP2_HEADERS && stream->arriving)
		finish_head(stream);
	waitq_wake(&stream->changed);
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
		   size_t length, void *h2)
{
	struct h2_stream *stream = h2_stream_find(h2, id);
	nghttp2_session_consume_connection(session, length);
	if (stream && stream->has_owner) {
		buffer_add(&stream->in, bytes_of(data, length));
		waitq_wake(&stream->changed);
	}
	return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *h2)
{
	struct h2_stream *stream = h2_stream_find(h2, frame->hd.stream_id);
	if (stream && ends_stream(frame)) {
		stream->out_ended = true;
		waitq_wake(&stream->changed);
	}
	return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *h2)
{
	struct h2_stream *stream = h2_stream_find(h2, id);
	if (stream && stream->has_owner) {
		stream->closed = true;
		stream->refused = code == NGHTTP2_REFUSED_STREAM;
		h2_stream_announce_end(stream);
	} else if (stream) {
		h2_stream_free(stream);
	}
	return 0;
}

/* A request that was never sent counts as refused, so that its owner may send it again. */
static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int why,
			     void *h2)
{
	if (frame->hd.type != NGHTTP2_HEADERS)
		return 0;
	bool is_request = frame->headers.cat == NGHTTP2_HCAT_REQUEST;
	uint32_t code = is_request ? NGHTTP2_REFUSED_STREAM : NGHTTP2_NO_ERROR;
	return on_stream_closed(session, frame->hd.stream_id, code, h2);
}

void h2_set_callbacks(nghttp2_session_callbacks *callbacks)
{
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
	nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
}
