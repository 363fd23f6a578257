#include "gateway/compressed_scan.h"

#include "base/fiber.h"

#define TAKEN_AT_ONCE KIB(32)
#define UNCLEARED_MAX MIB(1)

void encoded_clear(struct encoded *body)
{
	decoder_free(body->decoder);
	mask_clear(&body->plain_mask);
	mask_clear(&body->raw_mask);
	buffer_clear(&body->waiting);
	*body = (struct encoded){ 0 };
}

bool encoded_holds_secret(const struct encoded *body)
{
	return body->plain_mask.has_found || body->raw_mask.has_found;
}

static bool try_checkpoint(struct encoded *body, struct checkpoint point)
{
	if (point.plain > body->searched)
		return false;
	body->cleared = greater(body->cleared, point.raw);
	return true;
}

/* Of the checkpoints that are not reached yet, keeping the oldest is enough to make progress. */
static void advance(struct encoded *body, size_t undecoded)
{
	struct checkpoint latest = { body->taken - lesser(undecoded, body->taken), body->decoded };
	try_checkpoint(body, latest);
	if (try_checkpoint(body, body->awaited) || body->awaited.raw <= body->cleared)
		body->awaited = latest;
}

static int search(struct encoded *body, struct bytes piece, struct error *err)
{
	mask_feed(&body->raw_mask, piece, MASK_MORE_FOLLOWS);
	for (struct decoded step = { 0 }; piece.len || step.has_more;) {
		size_t length = piece.len;
		if (decoder_step(body->decoder, &piece, &step, err) < 0)
			return -1;
		body->taken += length - piece.len;
		body->decoded += step.plain.len;
		body->searched += mask_feed(&body->plain_mask, step.plain, MASK_MORE_FOLLOWS).len;
		if (encoded_holds_secret(body))
			return 0;
		advance(body, step.undecoded);
		if (fiber_check_interrupt(err) < 0)
			return -1;
	}
	if (body->taken - body->cleared > UNCLEARED_MAX)
		return error_set(err, ERR_PRECONDITION, "too much of it decodes to nothing");
	return 0;
}

static int finish(struct encoded *body, struct error *err)
{
	if (decoder_finish(body->decoder, err) < 0)
		return -1;
	body->cleared = body->taken;
	return 0;
}

int encoded_take(struct encoded *body, struct bytes data, struct error *err)
{
	buffer_add(&body->waiting, data);
	if (!data.len && !encoded_holds_secret(body))
		return finish(body, err);
	for (struct bytes piece; data.len && !encoded_holds_secret(body);) {
		bytes_split(&data, lesser(data.len, TAKEN_AT_ONCE), &piece);
		if (search(body, piece, err) < 0)
			return -1;
	}
	return 0;
}

struct bytes encoded_cleared(const struct encoded *body)
{
	return bytes_of(buffer_text(&body->waiting), body->cleared - body->released);
}

void encoded_release(struct encoded *body, size_t length)
{
	buffer_drop(&body->waiting, length);
	body->released += length;
}
