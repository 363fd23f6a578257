/* A process's output as envd's events. Some SDKs decode each alone, so none ends within a
 * character. */
#include "api/e2b/envd.h"
#include "api/e2b/rpc.h"

#define KEEPALIVE "{\"event\":{\"keepalive\":{}}}"

struct output_stream {
	const char *name;
	struct buffer held;
	bool may_be_mid_character;
};

static void output_stream_clear(struct output_stream *stream)
{
	buffer_clear(&stream->held);
}

static void frame_held(struct output_stream *stream, size_t length, struct buffer *frames)
{
	scoped(buffer) event = { 0 };
	if (!length)
		return;
	buffer_printf(&event, "{\"event\":{\"data\":{\"%s\":\"", stream->name);
	base64_encode(bytes_of(stream->held.at, length), &event);
	buffer_add_text(&event, "\"}}}");
	rpc_frame(frames, buffer_bytes(&event));
	buffer_drop(&stream->held, length);
}

static void frame_chunk(struct output_stream *stream, struct bytes data, struct buffer *frames)
{
	for (int skipped = 0;
	     stream->may_be_mid_character && skipped < 3 && data.len && utf8_continues(data.at[0]);
	     skipped++)
		bytes_split(&data, 1, NULL);
	stream->may_be_mid_character = false;
	buffer_add(&stream->held, data);
	frame_held(stream, utf8_whole_length(stream->held.at, stream->held.len), frames);
}

static json_t *end_view(const struct process_status *status)
{
	bool has_exited = status->outcome == OUTCOME_EXITED;
	const char *name = status->oom_killed ? "killed, out of memory" : strsignal(status->code);
	struct path words =
		has_exited ? path_of("exit status %d", status->code) : path_of("signal: %s", name);
	text_make_lower(words.text);
	return json_pack("{s{s{si sb ss ss*}}}", "event", "end", "exitCode",
			 has_exited ? status->code : -1, "exited", has_exited, "status", words.text,
			 "error", has_exited && !status->code ? NULL : words.text);
}

int envd_stream_output(struct e2b_call *call, struct listener *listener, enum output_start start,
		       struct error *err)
{
	scoped(output_stream) out = { listener->is_terminal ? "pty" : "stdout",
				      .may_be_mid_character = start == FROM_MIDWAY },
			      errors = { "stderr", .may_be_mid_character = start == FROM_MIDWAY };
	if (rpc_send(call,
		     json_pack("{s{s{sI}}}", "event", "start", "pid", (json_int_t)listener->pid),
		     err) < 0)
		return -1;
	for (;;) {
		const struct process_output *batch;
		scoped(buffer) frames = { 0 };
		int found = listener_next(listener, rpc_wait_deadline(call), &batch, err);
		if (found < 0)
			return -1;
		for (size_t i = 0; found && i < batch->count; i++)
			frame_chunk(batch->chunks[i].is_stderr ? &errors : &out,
				    batch->chunks[i].data, &frames);
		bool has_ended = found && batch->ended;
		frame_held(&out, has_ended ? out.held.len : 0, &frames);
		frame_held(&errors, has_ended ? errors.held.len : 0, &frames);
		if (frames.len && rpc_send_frames(call, buffer_bytes(&frames), err) < 0)
			return -1;
		if (has_ended && batch->status.outcome == OUTCOME_TIMED_OUT &&
		    start == FROM_ITS_START)
			return rpc_time_is_up(err);
		if (has_ended)
			return rpc_send(call, end_view(&batch->status), err);
		if (rpc_idle(call, KEEPALIVE, err) < 0)
			return -1;
	}
}
