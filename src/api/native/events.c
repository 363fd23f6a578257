/* A command's output as server-sent events. Output is fetched only as fast as the client takes
 * it, so a stream holds one answer of the agent's at a time. */
#include <inttypes.h>

#include "api/native/exit_status.h"
#include "api/native/handlers.h"
#include "base/log.h"
#include "control/attachment.h"
#include "http/sse.h"

/* SPACE's event ids, which stay below 2^53 for JavaScript's sake. */
#define ID_BASE (1ULL << 52)
#define ID_SHIFT 18

#define FLUSH_AT KIB(128)

struct event_stream {
	struct request *request;
	const char *session_id;
	struct buffer out;
	uint64_t after;      /* the last chunk that the client has */
	bool foreign_cursor; /* its Last-Event-ID was none of ours */
	bool truncated, client_gone;
};

static void event_stream_clear(struct event_stream *stream)
{
	buffer_clear(&stream->out);
}

static uint64_t id_of(uint64_t chunk)
{
	return ID_BASE + (chunk << ID_SHIFT);
}

static void put_event(struct event_stream *stream, const char *type, uint64_t id, json_t *fields)
{
	json_auto_t *event = json_pack("{ss}", "type", type);
	json_object_update_new(event, fields);
	sse_begin(&stream->out, type, id);
	json_write(event, &stream->out);
	sse_end(&stream->out);
}

static void put_chunk(struct event_stream *stream, const struct output_piece *chunk)
{
	const char *type = chunk->is_stderr ? "stderr" : "stdout";
	sse_begin(&stream->out, type, id_of(++stream->after));
	buffer_printf(&stream->out, "{\"type\":\"%s\",\"seq\":%" PRIu64 ",\"data_base64\":\"", type,
		      stream->after);
	base64_encode(chunk->data, &stream->out);
	buffer_add_text(&stream->out, "\"}");
	sse_end(&stream->out);
}

static void put_resync(struct event_stream *stream, const char *reason)
{
	put_event(stream, "resync_required", id_of(stream->after),
		  json_pack("{ss}", "reason", reason));
}

static void put_closed(struct event_stream *stream, const char *reason)
{
	put_event(stream, "closed", 0, json_pack("{ss}", "reason", reason));
}

static void put_exit(struct event_stream *stream, const struct process_status *status)
{
	put_event(stream, "process_exited", 0,
		  json_pack("{ss ss si sb sb}", "process_id", stream->session_id, "status",
			    exit_status_of(status), "exit_code", exit_code_of(status),
			    "output_truncated", stream->truncated, "oom_killed",
			    status->oom_killed));
	put_closed(stream, "backend_closed");
}

static void put_failure(struct event_stream *stream, const struct error *err)
{
	if (err->kind == ERR_UNAUTHORIZED) {
		put_closed(stream, "revoked");
		return;
	}
	const char *code = err->kind == ERR_PRECONDITION ? "process_not_started"
			   : err->kind == ERR_NOT_FOUND  ? "session_not_found"
							 : "backend_stream_error";
	if (err->kind == ERR_INTERNAL)
		log_error("request %s: %s", stream->request->id, err->text);
	put_event(stream, "error", 0,
		  json_pack("{ss so sb so*}", "code", code, "message", json_text_or_null(err->text),
			    "retryable", err->kind != ERR_INTERNAL && error_retryable(err),
			    "details", error_details_object(err)));
	put_closed(stream, "error");
}

static void flush(struct event_stream *stream)
{
	struct error gone;
	stream->client_gone =
		http_write_stream(stream->request->call, buffer_bytes(&stream->out), &gone) < 0;
	buffer_clear(&stream->out);
}

static void put_output(struct event_stream *stream, const struct process_output *output)
{
	if (output->first != stream->after + 1) {
		stream->after = output->first - 1;
		stream->truncated = stream->truncated || stream->after > 0;
		put_resync(stream, "cursor_out_of_window");
	}
	for (size_t i = 0; i < output->count && !stream->client_gone; i++) {
		put_chunk(stream, &output->chunks[i]);
		if (stream->out.len >= FLUSH_AT)
			flush(stream);
	}
}

static int follow(struct event_stream *stream, struct attachment *attachment, struct error *err)
{
	uint32_t pid;
	if (attachment_start(attachment, &pid, err) < 0)
		return -1;
	put_event(stream, "process_started", 0,
		  json_pack("{ss sI}", "process_id", stream->session_id, "pid", (json_int_t)pid));
	if (stream->foreign_cursor)
		put_resync(stream, "cursor_replay_unavailable");
	for (flush(stream); !stream->client_gone; flush(stream)) {
		scoped(process_output) output = { 0 };
		int got = attachment_read(attachment, stream->after, &output, err);
		if (got < 0)
			return -1;
		if (got)
			put_output(stream, &output);
		else
			buffer_add_text(&stream->out, SSE_HEARTBEAT);
		if (got && output.ended) {
			put_exit(stream, &output.status);
			break;
		}
	}
	return 0;
}

static int read_cursor(struct event_stream *stream, struct error *err)
{
	const char *cursor = h1_get(stream->request->head, "Last-Event-ID");
	uint64_t id = ID_BASE;
	if (cursor && *cursor && (!text_to_u64(cursor, &id) || id >= 2 * ID_BASE))
		return error_set(err, ERR_INVALID, "Last-Event-ID must be the id of an event");
	stream->foreign_cursor = id < ID_BASE || id % (1 << ID_SHIFT);
	stream->after = stream->foreign_cursor ? 0 : (id - ID_BASE) >> ID_SHIFT;
	return 0;
}

static int run_stream(struct event_stream *stream, const char *token, int status, struct error *err)
{
	struct request *request = stream->request;
	if (read_cursor(stream, err) < 0)
		return -1;
	http_call_interrupt_on_hangup(request->call);
	owned(attachment) attachment =
		attachment_open(request->control, stream->session_id, token, err);
	if (!attachment)
		return -1;
	http_add_field(request->call, "Cache-Control", "no-cache");
	http_add_field(request->call, "X-Accel-Buffering", "no");
	http_begin_stream(request->call, status, "text/event-stream");

	struct node_info node;
	control_describe_node(request->control, &node);
	put_event(stream, "attached", 0,
		  json_pack("{ss si ss}", "session_id", stream->session_id, "route_generation", 1,
			    "current_node_id", node.id));
	flush(stream);
	if (!stream->client_gone && follow(stream, attachment, err) < 0)
		put_failure(stream, err);
	flush(stream);
	return 0;
}

int stream_events(struct request *request, struct error *err)
{
	scoped(event_stream) stream = { .request = request, .session_id = request->params[0] };
	return run_stream(&stream, request->bearer, 200, err);
}

bool stream_new_command(struct request *request, const char *session_id, const char *token,
			json_t *command)
{
	scoped(event_stream) stream = { .request = request, .session_id = session_id };
	put_event(&stream, "command", 0, json_pack("{sO}", "command", command));
	struct error later; /* the client meets it again when it attaches by itself */
	return run_stream(&stream, token, 201, &later) == 0;
}

int refuse_websocket(struct request *request, struct error *err)
{
	if (attachment_check_token(request->control, request->params[0], request->bearer, err) < 0)
		return -1;
	return error_set(err, ERR_INVALID,
			 "this server has no WebSocket attach; read attach.events_url instead");
}
