/* Server-sent events, written and read. No I/O. */
#pragma once

#include "base/bytes.h"

#define SSE_HEARTBEAT ":\n\n"

/* Writes an event up to its data, which the caller adds as one line. Id 0 is none. */
void sse_begin(struct buffer *out, const char *type, uint64_t id);
void sse_end(struct buffer *out);

struct sse_event {
	struct bytes id, data; /* empty when absent */
};

/* Takes one whole event, in the form written above, from `in`. A heartbeat has no data. */
bool sse_next(struct bytes *in, struct sse_event *event);
