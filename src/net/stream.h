/* A buffered, connected socket for fibers. One fiber may read while another writes.
 *
 * A deadline that passes is ERR_TIMEOUT; a peer that has gone is ERR_UNAVAILABLE. */
#pragma once

#include "base/bytes.h"
#include "base/watch.h"

struct stream;

struct stream *stream_new(int fd, struct error *err); /* takes fd, also on failure */
void stream_free(struct stream *stream);              /* no fiber may be using it */
DEFINE_OWNED(stream, stream_free);
struct watch *stream_watch(struct stream *stream);

/* Connects two streams within this process. After one end breaks off, the other reads what was
 * sent, and then fails instead of seeing a clean end. */
int stream_pair(struct stream *ends[2], int buffer_size, struct error *err);
void stream_break_off(struct stream *end);

/* Reads more into the buffer. The caller bounds how much it leaves there. */
enum fill_result { FILL_FAILED = -1, FILL_ENDED, FILL_READ };
enum fill_result stream_fill(struct stream *stream, int64_t deadline, struct error *err);
/* Like stream_fill, but the end of the input is a failure. */
int stream_require(struct stream *stream, int64_t deadline, struct error *err);
/* Like stream_require, for a large message of known size: makes room for the whole message, and
 * reads no further. */
int stream_require_of(struct stream *stream, size_t size, int64_t deadline, struct error *err);

/* Waits until there may be input. This saves a futile read where input is seldom ready at once. */
int stream_await(struct stream *stream, int64_t deadline, struct error *err);
bool stream_is_quiet(struct stream *stream); /* neither input nor its end has arrived */
bool stream_peer_closed(struct stream *stream);

struct bytes stream_peek(const struct stream *stream);      /* valid until the next fill */
void stream_keep(struct stream *stream, struct bytes rest); /* drops all but this tail of a peek */
void stream_discard(struct stream *stream);                 /* drops all buffered input */

/* Waits for a line of at most `max` bytes, and consumes it. `line` lacks the separator. */
int stream_read_line(struct stream *stream, const char *separator, size_t max, struct bytes *line,
		     int64_t deadline, struct error *err);

int stream_write(struct stream *stream, struct bytes data, int64_t deadline, struct error *err);
/* Writes as much as the socket takes without a wait, and drops the rest. In the middle of another
 * write, it drops all. */
void stream_try_write(struct stream *stream, struct bytes data);
void stream_end_output(struct stream *stream);

/* Ends the output, and drops input for a few seconds or until it ends. Closing with input unread
 * resets the connection, which can cost the peer our reply. */
void stream_linger(struct stream *stream);

/* Makes every wait and all later I/O end. */
void stream_abort(struct stream *stream);
/* Like stream_abort, but drops unsent output, and the peer sees a reset instead of a clean end. */
void stream_reset(struct stream *stream);

/* A layer between the buffer and the socket, such as TLS. Every member is required. `read` and
 * `write` return a count of bytes, or one of these: */
enum { IO_FAILED = -1, IO_WANTS_READ = -2, IO_WANTS_WRITE = -3 };
struct stream_layer {
	ssize_t (*read)(void *state, void *into, size_t size, struct error *err);
	ssize_t (*write)(void *state, const void *from, size_t size, struct error *err);
	void (*end_output)(void *state);
	void (*free)(void *state);
	bool (*holds_input)(void *state); /* that a poll of the socket would not show */
};
void stream_add_layer(struct stream *stream, const struct stream_layer *layer, void *state);
void *stream_layer_state(struct stream *stream);
