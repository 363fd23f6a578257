/* Redacts the frames that a WebSocket server sends (RFC 6455, section 5.2). */
#include "gateway/redaction/redact.h"

/* In a frame's first byte: */
#define FRAME_LAST 0x80
#define FRAME_RESERVED 0x70
#define FRAME_CONTROL 0x08
#define FRAME_OPCODE 0x0f
#define OPCODE_CONTINUATION 0

/* In its second byte: */
#define FRAME_MASKED 0x80
#define SHORT_LENGTH_MAX 125
#define LENGTH_IN_2_BYTES 126
#define LENGTH_IN_8_BYTES 127

static void put_frame(struct buffer *out, uint64_t first_byte, struct bytes payload)
{
	buffer_add_uint(out, 1, first_byte);
	if (payload.len <= SHORT_LENGTH_MAX) {
		buffer_add_uint(out, 1, payload.len);
	} else if (payload.len <= UINT16_MAX) {
		buffer_add_uint(out, 1, LENGTH_IN_2_BYTES);
		buffer_add_big_endian(out, 2, payload.len);
	} else {
		buffer_add_uint(out, 1, LENGTH_IN_8_BYTES);
		buffer_add_big_endian(out, 8, payload.len);
	}
	buffer_add(out, payload);
}

/* Passes on what has arrived of a data frame, as a fragment of its own. */
static void put_fragment(struct redactor *redactor, struct bytes *in, struct buffer *out)
{
	struct bytes piece;
	bytes_split(in, lesser(in->len, redactor->left), &piece);
	redactor->left -= piece.len;
	if (redactor->frame_is_last && !redactor->left)
		put_frame(out, redactor->opcode | FRAME_LAST,
			  mask_feed(&redactor->mask, piece, MASK_END));
	else
		put_frame(out, redactor->opcode,
			  mask_feed(&redactor->mask, piece, MASK_MORE_FOLLOWS));
	redactor->opcode = OPCODE_CONTINUATION;
}

/* A control frame may come between the fragments of a message, so it is masked by itself. */
static void put_control_frame(struct buffer *out, uint64_t first_byte, struct bytes payload)
{
	scoped(mask) mask = { 0 };
	put_frame(out, first_byte, mask_feed(&mask, payload, MASK_END));
}

enum frame_result { FRAME_REFUSED = -1, FRAME_INCOMPLETE, FRAME_PASSED };

/* Takes a whole control frame, or the head of a data frame and what has arrived of its payload. */
static enum frame_result pass_frame(struct redactor *redactor, struct bytes *in, struct buffer *out)
{
	uint64_t first, length;
	if (!bytes_split_uint(in, 1, &first) || !bytes_split_uint(in, 1, &length))
		return FRAME_INCOMPLETE;
	if (first & FRAME_RESERVED || length & FRAME_MASKED)
		return FRAME_REFUSED;

	if (first & FRAME_CONTROL) {
		struct bytes payload;
		if (length > SHORT_LENGTH_MAX)
			return FRAME_REFUSED;
		if (!bytes_split(in, length, &payload))
			return FRAME_INCOMPLETE;
		put_control_frame(out, first, payload);
		return FRAME_PASSED;
	}

	if (length > SHORT_LENGTH_MAX) {
		size_t width = length == LENGTH_IN_2_BYTES ? 2 : 8;
		if (!bytes_split_big_endian(in, width, &length))
			return FRAME_INCOMPLETE;
	}
	redactor->left = length;
	redactor->opcode = first & FRAME_OPCODE;
	redactor->frame_is_last = first & FRAME_LAST;
	put_fragment(redactor, in, out);
	return FRAME_PASSED;
}

int redact_websocket(void *state, struct bytes *in, struct buffer *out, struct error *err)
{
	struct redactor *redactor = state;
	if (redactor->left && in->len)
		put_fragment(redactor, in, out);
	for (;;) {
		struct bytes rest = *in;
		enum frame_result result = pass_frame(redactor, &rest, out);
		if (result == FRAME_INCOMPLETE)
			return 0;
		if (result == FRAME_REFUSED)
			return error_set(err, ERR_PRECONDITION,
					 "a WebSocket frame is compressed or malformed");
		*in = rest;
	}
}
