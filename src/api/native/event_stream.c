#include "api/native/event_stream.h"

#include "base/fiber.h"
#include "control/accounts/accounts.h"
#include "http/sse.h"

#define HEARTBEAT_EVERY SECONDS(10)
#define CURSOR_MAX (1ULL << 53)

void event_stream_clear(struct event_stream *stream)
{
	buffer_clear(&stream->out);
}

int event_stream_read_cursor(struct event_stream *stream, struct error *err)
{
	const char *cursor = h1_get(stream->request->head, "Last-Event-ID");
	uint64_t after = 0;
	if (cursor && *cursor && (!text_to_u64(cursor, &after) || after > CURSOR_MAX))
		return error_set(err, ERR_INVALID, "Last-Event-ID must be the id of an event");
	stream->after = (int64_t)after;
	return 0;
}

void event_stream_open(struct event_stream *stream)
{
	http_call_interrupt_on_hangup(stream->request->call);
	reply_begin_events(stream->request, 200);
}

int event_stream_begin(struct event_stream *stream, struct error *err)
{
	if (event_stream_read_cursor(stream, err) < 0)
		return -1;
	event_stream_open(stream);
	return 0;
}

void event_stream_put(struct event_stream *stream, const char *type, int64_t id, json_t *data)
{
	json_auto_t *owned_data = data;
	sse_begin(&stream->out, type, (uint64_t)id);
	json_write(owned_data, &stream->out);
	sse_end(&stream->out);
	stream->after = id;
}

bool event_stream_flush(struct event_stream *stream)
{
	struct request *request = stream->request;
	struct error err;
	bool beats = now_ms() >= stream->next_heartbeat;
	if (beats && stream->next_heartbeat)
		buffer_add_text(&stream->out, SSE_HEARTBEAT);
	if (beats)
		stream->next_heartbeat = deadline_in(HEARTBEAT_EVERY);
	bool sent = (!beats && !stream->out.len) ||
		    http_write_stream(request->call, buffer_bytes(&stream->out), &err) == 0;
	buffer_clear(&stream->out);
	return sent && !fiber_interrupted() &&
	       (!beats ||
		accounts_authenticate(request->services->accounts, request->bearer, SURFACE_NATIVE,
				      &request->caller, &err) == 0 ||
		err.kind == ERR_UNAVAILABLE);
}
