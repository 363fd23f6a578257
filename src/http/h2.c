/* An HTTP/2 connection: its session, and one fiber for each direction. */
#include "base/alloc.h"
#include "http/h2_private.h"

#define STREAMS_MAX 100
#define WINDOW_AS_SERVER KIB(128)
#define WINDOW_AS_CLIENT KIB(512) /* an origin is further away */
#define CONNECTION_WINDOW MIB(4)
#define QUEUED_FRAMES_MAX 4096
#define WRITE_AT KIB(64)
#define IDLE_TIMEOUT MINUTES(5)

static void mark_dead(struct h2 *h2)
{
	h2->dead = true;
	for (struct h2_stream *stream = h2->streams; stream; stream = stream->hh.next)
		h2_stream_announce_end(stream);
	waitq_wake(&h2->has_output);
	waitq_wake(&h2->changed);
}

/* Hands the buffered input to nghttp2. Returns false if the connection must end. */
static bool consume_input(struct h2 *h2)
{
	struct bytes in = stream_peek(h2->stream);
	if (nghttp2_session_mem_recv(h2->session, in.at, in.len) < 0)
		return false;
	/* A peer that provokes replies and never reads them must not use up our memory. */
	if (nghttp2_session_get_outbound_queue_size(h2->session) > QUEUED_FRAMES_MAX)
		return false;
	stream_discard(h2->stream);
	waitq_wake(&h2->has_output);
	return true;
}

static int await_input(struct h2 *h2, struct error *err)
{
	int64_t deadline = deadline_in(IDLE_TIMEOUT);
	if (stream_await(h2->stream, deadline, err) < 0)
		return -1;
	return stream_require(h2->stream, deadline, err);
}

static void read_frames(void *arg)
{
	struct h2 *h2 = arg;
	while (!h2->dead && consume_input(h2)) {
		struct error err;
		if (await_input(h2, &err) == 0)
			continue;
		if (err.kind != ERR_TIMEOUT)
			break;
		/* The writer sends GOAWAY, so a request that crosses it is known to be unread. */
		if (!h2->channels)
			nghttp2_session_terminate_session(h2->session, NGHTTP2_NO_ERROR);
	}
	h2->fibers--;
	mark_dead(h2);
}

/* Collects about one write's worth of frames. Returns false if the session has failed. */
static bool collect_output(struct h2 *h2, struct buffer *out)
{
	while (out->len < WRITE_AT) {
		const uint8_t *frame;
		ssize_t size = nghttp2_session_mem_send(h2->session, &frame);
		if (size < 0)
			return false;
		if (size == 0)
			break;
		buffer_add(out, bytes_of(frame, (size_t)size));
	}
	return true;
}

/* Writes what is ready, or else waits for output. Returns false if the connection must end. */
static bool write_or_wait(struct h2 *h2)
{
	scoped(buffer) out = { 0 };
	if (!collect_output(h2, &out))
		return false;
	if (out.len) {
		struct error err;
		int64_t deadline = deadline_in(CHANNEL_STALL_TIMEOUT);
		return stream_write(h2->stream, buffer_bytes(&out), deadline, &err) == 0;
	}
	if (!nghttp2_session_want_read(h2->session))
		return false;
	waitq_wait(&h2->has_output, NEVER);
	return true;
}

static void write_frames(void *arg)
{
	struct h2 *h2 = arg;
	while (!h2->dead && write_or_wait(h2))
		continue;
	h2->fibers--;
	mark_dead(h2);
}

static void open_session(struct h2 *h2)
{
	nghttp2_session_callbacks *callbacks;
	nghttp2_option *options;
	if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
		abort();
	h2_set_callbacks(callbacks);
	nghttp2_option_set_no_auto_window_update(options, true);
	nghttp2_option_set_no_closed_streams(options, true);
	nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, !h2->accept);
	int status;
	if (h2->accept)
		status = nghttp2_session_server_new2(&h2->session, callbacks, h2, options);
	else
		status = nghttp2_session_client_new2(&h2->session, callbacks, h2, options);
	if (status != 0)
		abort();
	nghttp2_option_del(options);
	nghttp2_session_callbacks_del(callbacks);
}

static void submit_settings(struct h2 *h2)
{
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

static int spawn(struct h2 *h2, void (*body)(void *), struct error *err)
{
	if (fiber_spawn(body, h2, err) < 0)
		return -1;
	h2->fibers++;
	return 0;
}

static struct h2 *start(struct h2 setup, struct error *err)
{
	struct h2 *h2 = xzalloc(sizeof(*h2));
	*h2 = setup;
	open_session(h2);
	submit_settings(h2);
	if (spawn(h2, read_frames, err) < 0 || spawn(h2, write_frames, err) < 0) {
		h2_free(h2);
		return NULL;
	}
	return h2;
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
	mark_dead(h2);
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
