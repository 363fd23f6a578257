#include "net/stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/alloc.h"

#define READ_SIZE KIB(64)
#define LINGER_TIMEOUT SECONDS(5)

struct stream {
	struct watch *watch;
	const struct stream_layer *layer;
	void *state;
	struct buffer in;
	size_t consumed; /* of `in` */
	bool was_reset, twin_broke_off;
	bool has_partial_write;
	struct stream *twin; /* the other end of a pair */
};

static ssize_t socket_result(ssize_t n, ssize_t if_blocked, struct error *err)
{
	if (n >= 0)
		return n;
	if (errno == EAGAIN || errno == EINTR)
		return if_blocked;
	return error_set(err, ERR_UNAVAILABLE, "connection lost: %m");
}

static ssize_t socket_read(void *watch, void *into, size_t size, struct error *err)
{
	return socket_result(recv(watch_fd(watch), into, size, 0), IO_WANTS_READ, err);
}

static ssize_t socket_write(void *watch, const void *from, size_t size, struct error *err)
{
	return socket_result(send(watch_fd(watch), from, size, MSG_NOSIGNAL), IO_WANTS_WRITE, err);
}

/* A bare socket has no closing message to send and no state to free. */
static void socket_do_nothing(void *watch)
{
}

static bool socket_holds_input(void *watch)
{
	return false;
}

static const struct stream_layer bare_socket = {
	.read = socket_read,
	.write = socket_write,
	.end_output = socket_do_nothing,
	.free = socket_do_nothing,
	.holds_input = socket_holds_input,
};

struct stream *stream_new(int fd, struct error *err)
{
	struct watch *watch = watch_new(fd, err);
	if (!watch)
		return NULL;
	struct stream *stream = xzalloc(sizeof(*stream));
	*stream = (struct stream){ .watch = watch, .layer = &bare_socket, .state = watch };
	return stream;
}

int stream_pair(struct stream *ends[2], int buffer_size, struct error *err)
{
	int fds[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
		return error_sys(err, "make a pair of sockets");
	FOREACH(fd, fds)
		setsockopt(*fd, SOL_SOCKET, SO_SNDBUF, &buffer_size, sizeof(buffer_size));
	owned(stream) first = stream_new(fds[0], err);
	owned(stream) second = stream_new(fds[1], err);
	if (!first || !second)
		return -1;
	first->twin = second;
	second->twin = first;
	ends[0] = take(first);
	ends[1] = take(second);
	return 0;
}

void stream_break_off(struct stream *end)
{
	if (end->twin)
		end->twin->twin_broke_off = true;
	stream_abort(end);
}

void stream_free(struct stream *stream)
{
	if (!stream)
		return;
	if (stream->twin)
		stream->twin->twin = NULL;
	stream->layer->free(stream->state);
	watch_free(stream->watch);
	buffer_clear(&stream->in);
	free(stream);
}

struct watch *stream_watch(struct stream *stream)
{
	return stream->watch;
}

void stream_add_layer(struct stream *stream, const struct stream_layer *layer, void *state)
{
	stream->layer = layer;
	stream->state = state;
}

void *stream_layer_state(struct stream *stream)
{
	return stream->state;
}

/* Waits for what a layer's read or write has asked for. */
static int await(struct stream *stream, ssize_t want, int64_t deadline, struct error *err)
{
	if (want == IO_FAILED)
		return -1;
	if (want == IO_WANTS_READ && watch_readable(stream->watch, deadline))
		return 0;
	if (want == IO_WANTS_WRITE && watch_writable(stream->watch, deadline))
		return 0;
	if (fiber_interrupted())
		return error_set(err, ERR_UNAVAILABLE, "interrupted");
	return error_set(err, ERR_TIMEOUT, "timed out");
}

static enum fill_result fill(struct stream *stream, size_t size, int64_t deadline,
			     struct error *err)
{
	buffer_drop(&stream->in, stream->consumed);
	stream->consumed = 0;
	fiber_share();
	/* A peer that never stops sending must meet the deadline too. */
	if (now_ms() > deadline)
		return error_set(err, ERR_TIMEOUT, "timed out");
	for (;;) {
		if (stream->was_reset)
			return error_set(err, ERR_UNAVAILABLE, "the connection was cut");

		uint8_t *room = buffer_room(&stream->in, size);
		ssize_t n = stream->layer->read(stream->state, room, size, err);
		if (n == 0 && stream->twin_broke_off)
			return error_set(err, ERR_UNAVAILABLE, "the connection was cut");
		if (n >= 0) {
			buffer_grew(&stream->in, (size_t)n);
			return n > 0 ? FILL_READ : FILL_ENDED;
		}
		if (!stream->in.len) /* an idle connection holds no buffer */
			buffer_clear(&stream->in);
		if (await(stream, n, deadline, err) < 0)
			return FILL_FAILED;
	}
}

enum fill_result stream_fill(struct stream *stream, int64_t deadline, struct error *err)
{
	return fill(stream, READ_SIZE, deadline, err);
}

int stream_require(struct stream *stream, int64_t deadline, struct error *err)
{
	return stream_require_of(stream, 0, deadline, err);
}

int stream_require_of(struct stream *stream, size_t size, int64_t deadline, struct error *err)
{
	size_t present = stream_peek(stream).len;
	size_t wanted = size > greater(present, READ_SIZE) ? size - present : READ_SIZE;
	enum fill_result result = fill(stream, wanted, deadline, err);
	if (result == FILL_FAILED)
		return -1;
	if (result == FILL_ENDED)
		return error_set(err, ERR_UNAVAILABLE, "connection closed");
	return 0;
}

static bool holds_input(struct stream *stream)
{
	return stream_peek(stream).len || stream->layer->holds_input(stream->state);
}

int stream_await(struct stream *stream, int64_t deadline, struct error *err)
{
	if (holds_input(stream))
		return 0;
	buffer_clear(&stream->in);
	stream->consumed = 0;
	return await(stream, IO_WANTS_READ, deadline, err);
}

static bool has_event(struct stream *stream, short event)
{
	struct pollfd query = { .fd = watch_fd(stream->watch), .events = event };
	return poll(&query, 1, 0) != 0;
}

bool stream_is_quiet(struct stream *stream)
{
	return !holds_input(stream) && !has_event(stream, POLLIN);
}

bool stream_peer_closed(struct stream *stream)
{
	return has_event(stream, POLLRDHUP);
}

struct bytes stream_peek(const struct stream *stream)
{
	struct bytes rest = buffer_bytes(&stream->in);
	bytes_split(&rest, stream->consumed, NULL);
	return rest;
}

void stream_keep(struct stream *stream, struct bytes rest)
{
	stream->consumed = stream->in.len - rest.len;
}

void stream_discard(struct stream *stream)
{
	stream->consumed = stream->in.len;
}

int stream_read_line(struct stream *stream, const char *separator, size_t max, struct bytes *line,
		     int64_t deadline, struct error *err)
{
	for (;;) {
		struct bytes rest = stream_peek(stream);
		bool found = bytes_split_at(&rest, separator, line);
		if ((found ? line->len : rest.len) > max)
			return error_set(err, ERR_TOO_LARGE, "a line is over %zu bytes", max);
		if (found) {
			stream_keep(stream, rest);
			return 0;
		}
		if (stream_require(stream, deadline, err) < 0)
			return -1;
	}
}

int stream_write(struct stream *stream, struct bytes data, int64_t deadline, struct error *err)
{
	stream->has_partial_write = true;
	while (data.len) {
		ssize_t n = stream->layer->write(stream->state, data.at, data.len, err);
		if (n >= 0)
			bytes_split(&data, (size_t)n, NULL);
		else if (await(stream, n, deadline, err) < 0)
			return -1;
	}
	stream->has_partial_write = false;
	fiber_share();
	return 0;
}

void stream_try_write(struct stream *stream, struct bytes data)
{
	if (stream->has_partial_write)
		return;
	struct error ignored;
	stream->layer->write(stream->state, data.at, data.len, &ignored);
}

void stream_end_output(struct stream *stream)
{
	stream->layer->end_output(stream->state);
	shutdown(watch_fd(stream->watch), SHUT_WR);
}

void stream_linger(struct stream *stream)
{
	struct error err;
	int64_t deadline = deadline_in(LINGER_TIMEOUT);
	stream_end_output(stream);
	do
		stream_discard(stream);
	while (stream_fill(stream, deadline, &err) == FILL_READ);
}

void stream_abort(struct stream *stream)
{
	shutdown(watch_fd(stream->watch), SHUT_RDWR);
}

void stream_reset(struct stream *stream)
{
	static const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
	static const struct linger reset_on_close = { .l_onoff = true, .l_linger = 0 };
	int fd = watch_fd(stream->watch);
	stream->was_reset = true;
	/* Dissolving a TCP connection sends a reset, without giving up the descriptor. */
	if (connect(fd, &nowhere, sizeof(nowhere)) < 0)
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset_on_close, sizeof(reset_on_close));
	stream_abort(stream);
}
