#include "api/e2b/rpc.h"

#include <errno.h>

#include "base/clock.h"

#define HEADER_SIZE 5
#define LAST_FRAME 2
#define STREAMED_MESSAGE_MAX MIB(2)
#define KEEPALIVE_SECONDS 90
#define TIMEOUT_MAX_MS 9999999999 /* the protocol's ten digits */

/* Nothing is asked for beyond `size`, so that a message is acted on before the next has come. */
static int gather(struct e2b_call *call, struct rpc_reader *reader, size_t size, struct buffer *out,
		  struct error *err)
{
	struct byte_source body = http_call_source(call->http);
	for (struct bytes piece; out->len < size; buffer_add(out, piece)) {
		if (!reader->rest.len && body.next(body.context, &reader->rest, err) < 0)
			return -1;
		if (!reader->rest.len) {
			if (out->len)
				return error_set(err, ERR_INVALID, "a message is cut short");
			return 0;
		}
		bytes_split(&reader->rest, lesser(reader->rest.len, size - out->len), &piece);
	}
	return 1;
}

int rpc_read(struct e2b_call *call, struct rpc_reader *reader, struct error *err)
{
	scoped(buffer) frame = { 0 };
	uint64_t flags = 0, size = 0;
	int found = gather(call, reader, HEADER_SIZE, &frame, err);
	if (found <= 0)
		return found;
	struct bytes header = buffer_bytes(&frame);
	bytes_split_big_endian(&header, 1, &flags);
	bytes_split_big_endian(&header, 4, &size);
	if (flags)
		return error_set(err, ERR_INVALID, "Airlock does not support compressed messages");
	if (size > STREAMED_MESSAGE_MAX)
		return error_set(err, ERR_TOO_LARGE, "a message is over 2 MiB");
	if (gather(call, reader, HEADER_SIZE + size, &frame, err) < 0)
		return -1;
	json_decref(call->body);
	call->body = api_parse_object(bytes_of(frame.at + HEADER_SIZE, size), err);
	return call->body ? 1 : -1;
}

static int read_number(const struct e2b_call *call, const char *field, uint64_t *number,
		       struct error *err)
{
	const char *text = h1_get(call->head, field);
	if (text && !text_to_u64(text, number))
		return error_set(err, ERR_INVALID, "%s must be a whole number", field);
	return 0;
}

int rpc_read_request(struct e2b_call *call, struct error *err)
{
	uint64_t timeout_ms = 0, seconds = KEEPALIVE_SECONDS;
	struct rpc_reader reader = { 0 };
	if (read_number(call, "Connect-Timeout-Ms", &timeout_ms, err) < 0 ||
	    read_number(call, "Keepalive-Ping-Interval", &seconds, err) < 0)
		return -1;
	call->sent_at = now_ms();
	call->deadline =
		timeout_ms ? deadline_in((int64_t)lesser(timeout_ms, TIMEOUT_MAX_MS)) : NEVER;
	call->keepalive_ms = SECONDS(lesser(greater(seconds, 1), KEEPALIVE_SECONDS));
	int first = rpc_read(call, &reader, err);
	if (first < 0)
		return -1;
	int second = 0;
	if (first)
		second = rpc_read(call, &reader, err);
	if (second < 0)
		return -1;
	http_call_interrupt_on_hangup(call->http);
	if (!first || second)
		return error_set(err, ERR_INVALID, "the request must be one message");
	return 0;
}

static void put_frame(struct buffer *frames, uint8_t flags, struct bytes json)
{
	buffer_add_big_endian(frames, 1, flags);
	buffer_add_big_endian(frames, 4, json.len);
	buffer_add(frames, json);
}

void rpc_frame(struct buffer *frames, struct bytes json)
{
	put_frame(frames, 0, json);
}

int rpc_send_frames(struct e2b_call *call, struct bytes frames, struct error *err)
{
	if (!call->is_streaming)
		http_begin_stream(call->http, 200, "application/connect+json");
	call->is_streaming = true;
	call->sent_at = now_ms();
	return http_write_stream(call->http, frames, err);
}

static int send_as(struct e2b_call *call, uint8_t flags, json_t *message, struct error *err)
{
	scoped(buffer) json = { 0 }, frame = { 0 };
	json_write(message, &json);
	json_decref(message);
	put_frame(&frame, flags, buffer_bytes(&json));
	return rpc_send_frames(call, buffer_bytes(&frame), err);
}

int rpc_send(struct e2b_call *call, json_t *message, struct error *err)
{
	return send_as(call, 0, message, err);
}

int64_t rpc_wait_deadline(const struct e2b_call *call)
{
	return lesser(call->deadline, call->sent_at + call->keepalive_ms);
}

int rpc_time_is_up(struct error *err)
{
	return error_set(err, ERR_TIMEOUT, "context deadline exceeded");
}

int rpc_idle(struct e2b_call *call, const char *keepalive, struct error *err)
{
	scoped(buffer) frame = { 0 };
	if (now_ms() >= call->deadline)
		return rpc_time_is_up(err);
	rpc_frame(&frame, bytes_of_text(keepalive));
	if (now_ms() < rpc_wait_deadline(call))
		return 0;
	return rpc_send_frames(call, buffer_bytes(&frame), err);
}

struct outcome {
	const char *code;
	int status;
};

static struct outcome outcome_of(const struct error *err)
{
	static const struct outcome by_kind[ERR_KIND_COUNT] = {
		[ERR_INVALID] = { "invalid_argument", 400 },
		[ERR_WRONG_SHAPE] = { "invalid_argument", 400 },
		[ERR_WRONG_MEDIA] = { "invalid_argument", 415 },
		[ERR_PRECONDITION] = { "invalid_argument", 400 },
		[ERR_CONFLICT] = { "failed_precondition", 400 },
		[ERR_BUSY] = { "aborted", 409 },
		[ERR_UNAUTHORIZED] = { "unauthenticated", 401 },
		[ERR_FORBIDDEN] = { "permission_denied", 403 },
		[ERR_NOT_FOUND] = { "not_found", 404 },
		[ERR_TOO_LARGE] = { "resource_exhausted", 429 },
		[ERR_RATE_LIMITED] = { "resource_exhausted", 429 },
		[ERR_CAPACITY] = { "resource_exhausted", 429 },
		[ERR_UNAVAILABLE] = { "unavailable", 503 },
		[ERR_TIMEOUT] = { "deadline_exceeded", 504 },
		[ERR_STALLED] = { "deadline_exceeded", 504 },
	};
	if (err->errnum == EEXIST)
		return (struct outcome){ "already_exists", 409 };
	if (err->errnum == ENOSPC)
		return by_kind[ERR_CAPACITY];
	return by_kind[err->kind].code ? by_kind[err->kind] : (struct outcome){ "internal", 500 };
}

static json_t *error_view(const struct e2b_call *call, const struct error *err)
{
	return json_pack("{ss so}", "code", outcome_of(err).code, "message",
			 json_text(error_message_for(err, call->request_id)));
}

void rpc_end_stream(struct e2b_call *call, const struct error *err)
{
	send_as(call, LAST_FRAME, json_pack("{so*}", "error", err ? error_view(call, err) : NULL),
		&(struct error){ 0 });
}

void rpc_reply_error(struct e2b_call *call, const struct error *err)
{
	e2b_reply(call, outcome_of(err).status, error_view(call, err));
}
