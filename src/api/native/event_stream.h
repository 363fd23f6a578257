/* A reply of numbered server-sent events, which lasts only while its API key is good. A session's
 * events go by feed.h instead. */
#pragma once

#include "api/native/request.h"

struct event_stream {
	struct request *request;
	struct buffer out;
	int64_t after; /* the last event that the client has */
	int64_t next_heartbeat;
};

/* The third does what the first two do: it reads Last-Event-ID, and begins the reply. */
int event_stream_read_cursor(struct event_stream *stream, struct error *err);
void event_stream_open(struct event_stream *stream);
int event_stream_begin(struct event_stream *stream, struct error *err);
void event_stream_clear(struct event_stream *stream);

/* Takes `data`. */
void event_stream_put(struct event_stream *stream, const char *type, int64_t id, json_t *data);

/* False once the client has gone, or its key has been revoked. */
bool event_stream_flush(struct event_stream *stream);
