#include "wire/frame.h"

#include "wire/fields.h"

/* The marker cannot occur in text, since it holds NULs, and no field is long enough to spell it. */
static const uint8_t marker[16] = "\xff\x00\xff\xff\xff\xff\xff"
				  "airlock\x00\xfe";
const struct bytes greeting_marker = { marker, sizeof(marker) };

void greeting_put(struct buffer *out, const struct greeting *greeting)
{
	buffer_add(out, greeting_marker);
	buffer_add_uint(out, 8, greeting->epoch);
	buffer_add_uint(out, 4, greeting->oldest_version);
	buffer_add_uint(out, 4, greeting->newest_version);
}

static bool greeting_at_start(struct bytes in, struct greeting *greeting)
{
	struct bytes start;
	if (!bytes_split(&in, greeting_marker.len, &start) || !bytes_equal(start, greeting_marker))
		return false;
	uint64_t epoch, oldest, newest;
	if (!bytes_split_uint(&in, 8, &epoch) || !bytes_split_uint(&in, 4, &oldest) ||
	    !bytes_split_uint(&in, 4, &newest))
		return false;
	*greeting = (struct greeting){ epoch, (uint32_t)oldest, (uint32_t)newest };
	return true;
}

bool greeting_at_end(struct bytes in, struct greeting *greeting)
{
	if (in.len < GREETING_SIZE)
		return false;
	bytes_split(&in, in.len - GREETING_SIZE, NULL);
	return greeting_at_start(in, greeting);
}

bool greeting_find_echo(struct bytes *in, uint64_t epoch, struct greeting *echo)
{
	for (; in->len >= GREETING_SIZE; bytes_split(in, 1, NULL))
		if (greeting_at_start(*in, echo) && echo->epoch == epoch)
			return bytes_split(in, GREETING_SIZE, NULL);
	return false;
}

size_t marker_free_length(struct bytes data)
{
	size_t offset;
	if (!bytes_find(data, greeting_marker, &offset))
		return data.len;
	return offset + 1; /* the frame ends within the marker */
}

void frame_put_head(struct buffer *out, uint32_t tag, uint32_t type, size_t length)
{
	buffer_add_uint(out, 4, length);
	buffer_add_uint(out, 4, tag);
	buffer_add_uint(out, 4, type);
}

void frame_put_tail(struct buffer *out, uint64_t epoch)
{
	buffer_add_uint(out, 8, epoch);
}

void frame_put(struct buffer *out, uint64_t epoch, const struct frame *frame)
{
	frame_put_head(out, frame->tag, frame->type, frame->fields.len);
	buffer_add(out, frame->fields);
	frame_put_tail(out, epoch);
}

enum frame_status frame_next(struct bytes *in, uint64_t epoch, struct frame *frame)
{
	struct bytes rest = *in, fields;
	uint64_t length, tag, type, trailer;
	if (!bytes_split_uint(&rest, 4, &length))
		return FRAME_PARTIAL;
	if (length > FRAME_FIELDS_MAX)
		return FRAME_BROKEN;
	if (!bytes_split_uint(&rest, 4, &tag) || !bytes_split_uint(&rest, 4, &type) ||
	    !bytes_split(&rest, length, &fields) || !bytes_split_uint(&rest, 8, &trailer))
		return FRAME_PARTIAL;
	if (trailer != epoch || !fields_well_formed(fields))
		return FRAME_BROKEN;
	*frame = (struct frame){ (uint32_t)tag, (uint32_t)type, fields };
	*in = rest;
	return FRAME_WHOLE;
}

size_t frame_size(struct bytes start)
{
	uint64_t length;
	if (bytes_split_uint(&start, 4, &length))
		return FRAME_OVERHEAD + lesser(length, FRAME_FIELDS_MAX);
	return 0;
}
