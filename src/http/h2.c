/* The connection: a fiber each way, and what nghttp2 reports of arriving frames. */
#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "http/h2_private.h"

#define STREAMS_MAX 100
#define WINDOW_AS_SERVER KIB(128)
#define WINDOW_AS_CLIENT KIB(512) /* an origin is further away */
#define CONNECTION_WINDOW MIB(4)
#define QUEUED_FRAMES_MAX 4096
#define WRITE_AT KIB(64)
#define IDLE_TIMEOUT MINUTES(5)

#define RESET_STREAM NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *h2)
{
	if (frame->hd.type != NGHTTP2_HEADERS)
		return RESET_STREAM;
	if (frame->headers.cat == NGHTTP2_HCAT_REQUEST)
		h2_stream_number(h2_stream_new(h2), frame->hd.stream_id);
	struct h2_stream *stream = h2_stream_find(h2, frame->hd.stream_id);
	if (!stream || stream->arriving || stream->head_count == COUNT(stream->heads))
		return RESET_STREAM;
	stream->arriving = xzalloc(sizeof(*stream->arriving));
	stream->arriving_bytes = 0;
	return 0;
}

/* nghttp2 has checked which pseudo-fields there are, and that Content-Length is sound. */
static bool take_field(struct h2_stream *stream, struct bytes raw_name, struct bytes raw_value,
		       bool is_sensitive)
{
	struct envelope *envelope = stream->arriving;
	struct h1_head *head = &envelope->head;
	while (raw_value.len && isblank(raw_value.at[0]))
		bytes_split(&raw_value, 1, NULL);
	while (raw_value.len && isblank(raw_value.at[raw_value.len - 1]))
		raw_value.len--;
	const char *name = envelope_keep(envelope, raw_name),
		   *value = envelope_keep(envelope, raw_value);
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
	} else if (text_equal(name, "cookie")) { /* RFC 9113, section 8.2.3 */
		buffer_add_text(&stream->cookie, stream->cookie.len ? "; " : "");
		buffer_add(&stream->cookie, raw_value);
		stream->cookie_is_sensitive |= is_sensitive;
	} else if (!text_equal(name, ":scheme")) {
		struct error err;
		if (envelope_add(envelope, name, value, &err) < 0)
			return false;
		envelope_last(envelope)->is_sensitive = is_sensitive;
	}
	return true;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
		     void *h2)
{
	struct h2_stream *stream = h2_stream_find(h2, frame->hd.stream_id);
	if (!stream || !stream->arriving)
		return RESET_STREAM;
	stream->arriving_bytes += name_length + value_length + 4;
	if (stream->arriving_bytes > H1_HEAD_MAX ||
	    !take_field(stream, bytes_of(name, name_length), bytes_of(value, value_length),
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

static void finish_head(struct h2_stream *stream)
{
	struct h2 *h2 = stream->h2;
	struct envelope *envelope = take(stream->arriving);
	struct error err;
	bool whole =
		!stream->cookie.len ||
		envelope_add(envelope, "cookie",
			     envelope_keep(envelope, buffer_bytes(&stream->cookie)), &err) == 0;
	if (whole && stream->cookie.len)
		envelope_last(envelope)->is_sensitive = stream->cookie_is_sensitive;
	buffer_clear(&stream->cookie);
	if (stream->head_done) {
		stream->trailers = envelope;
		return;
	}
	stream->head_done = h2->accept || envelope->head.status >= 200;
	envelope->has_body = stream->head_done && !stream->in_ended;
	stream->heads[stream->head_count++] = envelope;
	if (!h2->accept)
		return;
	stream->taken = whole && h2->accept(h2->context, &stream->channel, envelope);
	h2->channels += stream->taken;
	if (!stream->taken)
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
	stream->in_ended = stream->in_ended || ends_stream(frame);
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
	if (stream && stream->taken) {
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

static void announce_end(struct h2_stream *stream)
{
	waitq_wake(&stream->changed);
	if (stream->on_reset && !stream->out_ended)
		fiber_interrupt(take(stream->on_reset));
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *h2)
{
	struct h2_stream *stream = h2_stream_find(h2, id);
	if (stream && stream->taken) {
		stream->closed = true;
		stream->refused = code == NGHTTP2_REFUSED_STREAM;
		announce_end(stream);
	} else if (stream) {
		h2_stream_free(stream);
	}
	return 0;
}

static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int why,
			     void *h2)
{
	if (frame->hd.type == NGHTTP2_HEADERS)
		return on_stream_closed(
			session, frame->hd.stream_id,
			frame->headers.cat == NGHTTP2_HCAT_REQUEST ? NGHTTP2_REFUSED_STREAM : 0,
			h2);
	return 0;
}

static void die(struct h2 *h2)
{
	h2->dead = true;
	for (struct h2_stream *stream = h2->streams; stream; stream = stream->hh.next)
		announce_end(stream);
	waitq_wake(&h2->has_output);
	waitq_wake(&h2->changed);
}

static void read_frames(void *arg)
{
	struct h2 *h2 = arg;
	while (!h2->dead) {
		struct bytes in = stream_peek(h2->stream);
		if (nghttp2_session_mem_recv(h2->session, in.at, in.len) < 0 ||
		    nghttp2_session_get_outbound_queue_size(h2->session) > QUEUED_FRAMES_MAX)
			break;
		stream_keep(h2->stream, bytes_of("", 0));
		waitq_wake(&h2->has_output);

		struct error err;
		int64_t deadline = deadline_in(IDLE_TIMEOUT);
		if (stream_await(h2->stream, deadline, &err) == 0 &&
		    stream_require(h2->stream, deadline, &err) == 0)
			continue;
		if (err.kind != ERR_TIMEOUT)
			break;
		/* The writer sends GOAWAY, so a request that crosses it is known to be unread. */
		if (!h2->channels)
			nghttp2_session_terminate_session(h2->session, NGHTTP2_NO_ERROR);
	}
	h2->fibers--;
	die(h2);
}

static void write_frames(void *arg)
{
	struct h2 *h2 = arg;
	while (!h2->dead) {
		scoped(buffer) out = { 0 };
		ssize_t n = 0;
		for (const uint8_t *frame;
		     out.len < WRITE_AT && (n = nghttp2_session_mem_send(h2->session, &frame)) > 0;)
			buffer_add(&out, bytes_of(frame, (size_t)n));

		struct error err;
		if (n < 0 || (!out.len && !nghttp2_session_want_read(h2->session)))
			break;
		if (!out.len)
			waitq_wait(&h2->has_output, NEVER);
		else if (stream_write(h2->stream, buffer_bytes(&out),
				      deadline_in(CHANNEL_STALL_TIMEOUT), &err) < 0)
			break;
	}
	h2->fibers--;
	die(h2);
}

static void open_session(struct h2 *h2)
{
	nghttp2_session_callbacks *callbacks;
	nghttp2_option *options;
	if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
		abort();
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
	nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
	nghttp2_option_set_no_auto_window_update(options, true);
	nghttp2_option_set_no_closed_streams(options, true);
	nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, !h2->accept);
	if ((h2->accept ? nghttp2_session_server_new2
			: nghttp2_session_client_new2)(&h2->session, callbacks, h2, options) != 0)
		abort();
	nghttp2_option_del(options);
	nghttp2_session_callbacks_del(callbacks);

	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX },
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
		  h2->accept ? WINDOW_AS_SERVER : WINDOW_AS_CLIENT },
		{ NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, H1_HEAD_MAX },
		{ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
	};
	nghttp2_submit_settings(h2->session, 0, settings, COUNT(settings));
	nghttp2_session_set_local_window_size(h2->session, 0, 0, CONNECTION_WINDOW);
}

static struct h2 *start(struct h2 setup, struct error *err)
{
	struct h2 *h2 = xzalloc(sizeof(*h2));
	*h2 = setup;
	open_session(h2);
	h2->fibers += fiber_spawn(read_frames, h2, err) == 0;
	h2->fibers += fiber_spawn(write_frames, h2, err) == 0;
	if (h2->fibers == 2)
		return h2;
	h2_free(h2);
	return NULL;
}

struct h2 *h2_serve(struct stream *stream, h2_acceptor *accept, void *context, struct error *err)
{
	return start((struct h2){ .stream = stream, .accept = accept, .context = context }, err);
}

struct h2 *h2_connect(struct stream *stream, bool over_tls, struct error *err)
{
	return start((struct h2){ .stream = stream, .scheme = over_tls ? "https" : "http" }, err);
}

void h2_await_end(struct h2 *h2)
{
	while (!h2->dead)
		waitq_wait(&h2->changed, NEVER);
}

void h2_free(struct h2 *h2)
{
	if (!h2)
		return;
	die(h2);
	stream_abort(h2->stream);
	while (h2->fibers || h2->channels)
		waitq_wait_regardless(&h2->changed);
	while (h2->streams)
		h2_stream_free(h2->streams);
	nghttp2_session_del(h2->session);
	free(h2);
}

bool h2_takes_requests(struct h2 *h2)
{
	return !h2->dead && nghttp2_session_check_request_allowed(h2->session);
}
