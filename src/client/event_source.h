/* Reads a response as server-sent events. */
#pragma once

#include "client/client.h"
#include "http/sse.h"

/* Zero it, and give `response` to client_open. */
struct event_source {
	struct client_response response;
	struct buffer pending;
	size_t taken; /* how many bytes of `pending` have been returned as events */
};
void event_source_clear(struct event_source *source);

enum event_result { EVENT_FAILED = -1, EVENT_STREAM_ENDED, EVENT_READ };

/* The event is valid until the next call. */
enum event_result event_source_next(struct event_source *source, struct sse_event *event,
				    struct error *err);
