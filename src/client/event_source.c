#include "client/event_source.h"

#define SILENCE_TIMEOUT MINUTES(1) /* the server sends heartbeats */
#define EVENT_MAX MIB(4)

void event_source_clear(struct event_source *source)
{
	client_response_clear(&source->response);
	buffer_clear(&source->pending);
}

enum event_result event_source_next(struct event_source *source, struct sse_event *event,
				    struct error *err)
{
	for (;;) {
		struct bytes rest = buffer_bytes(&source->pending);
		bytes_split(&rest, source->taken, NULL);
		if (sse_next(&rest, event)) {
			source->taken = source->pending.len - rest.len;
			return EVENT_READ;
		}
		buffer_drop(&source->pending, source->taken);
		source->taken = 0;
		if (source->pending.len >= EVENT_MAX) {
			error_set(err, ERR_INTERNAL, "an event is too large");
			return EVENT_FAILED;
		}
		struct bytes data;
		if (http_read_some(source->response.stream, &source->response.head.body, &data,
				   deadline_in(SILENCE_TIMEOUT), err) < 0)
			return EVENT_FAILED;
		if (!data.len)
			return EVENT_STREAM_ENDED;
		buffer_add(&source->pending, data);
	}
}
