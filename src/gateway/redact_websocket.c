/* The part of a screen that masks a server's WebSocket frames. */
#include "gateway/redact.h"

#define FRAME_LAST 0x80
#define FRAME_RESERVED 0x70
#define FRAME_CONTROL 0x08
#define FRAME_OPCODE 0x0f
#define FRAME_MASKED 0x80

/* RFC 6455, section 5.2. */
static void put_frame(struct buffer *out, uint64_t first_byte, struct bytes payload)
{
	size_t width = payload.len < 126 ? 0 : payload.len <= UINT16_MAX ? 2 : 8;
	buffer_add_uint(out, 1, first_byte);
	buffer_add_uint(out, 1, !width ? payload.len : width == 2 ? 126 : 127);
	if (width)
		buffer_add_big_endian(out, width, payload.len);
	buffer_add(out, payload);
}

/* What has come of a data frame goes on as a fragment of its own. */
static void put_fragment(struct redactor *redactor, struct bytes *in, struct buffer *out)
{
	struct bytes piece;
	bytes_split(in, lesser(in->len, redactor->left), &piece);
	redactor->left -= piece.len;
	bool message_ends = redactor->frame_is_last && !redactor->left;
	put_frame(out, redactor->opcode | (message_ends ? FRAME_LAST : 0),
		  mask_feed(&redactor->mask, piece, message_ends ? MASK_END : MASK_MORE_FOLLOWS));
	redactor->opcode = 0; /* a continuation */
}

int redact_websocket(void *state, struct bytes *in, struct buffer *out, struct error *err)
{
	struct redactor *redactor = state;
	if (redactor->left && in->len)
		put_fragment(redactor, in, out);
	for (struct bytes rest = *in, payload;; *in = rest) {
		uint64_t first, length;
		if (!bytes_split_uint(&rest, 1, &first) || !bytes_split_uint(&rest, 1, &length))
			return 0;
		if (first & FRAME_RESERVED || length & FRAME_MASKED ||
		    (first & FRAME_CONTROL && length > 125))
			return error_set(err, ERR_PRECONDITION,
					 "a WebSocket frame is compressed or malformed");
		if (length > 125 && !bytes_split_big_endian(&rest, length == 126 ? 2 : 8, &length))
			return 0;
		if (first & FRAME_CONTROL) {
			if (!bytes_split(&rest, length, &payload))
				return 0;
			scoped(mask) own = { 0 };
			put_frame(out, first, mask_feed(&own, payload, MASK_END));
			continue;
		}
		redactor->left = length;
		redactor->opcode = first & FRAME_OPCODE;
		redactor->frame_is_last = first & FRAME_LAST;
		put_fragment(redactor, &rest, out);
	}
}
