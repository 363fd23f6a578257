#include "gateway/redaction/compressed_scan.h"

#include "base/fiber.h"

#define TAKEN_AT_ONCE KIB(32)
#define PENDING_MAX MIB(1) /* of bytes that are taken and not yet safe */

void compressed_scan_clear(struct compressed_scan *scan)
{
	decoder_free(scan->decoder);
	mask_clear(&scan->plain_mask);
	mask_clear(&scan->raw_mask);
	buffer_clear(&scan->waiting);
	*scan = (struct compressed_scan){ 0 };
}

bool compressed_scan_found_secret(const struct compressed_scan *scan)
{
	return scan->plain_mask.has_found || scan->raw_mask.has_found;
}

/* Moves `safe` up to the checkpoint, if the search has reached it. */
static bool try_checkpoint(struct compressed_scan *scan, struct checkpoint point)
{
	if (point.plain > scan->searched)
		return false;
	scan->safe = greater(scan->safe, point.raw);
	return true;
}

/* Of the checkpoints that are not reached yet, keeping the oldest is enough to make progress. */
static void advance(struct compressed_scan *scan, size_t undecoded)
{
	struct checkpoint latest = { scan->taken - lesser(undecoded, scan->taken), scan->decoded };
	try_checkpoint(scan, latest);
	bool is_reached = try_checkpoint(scan, scan->awaited);
	if (is_reached || scan->awaited.raw <= scan->safe)
		scan->awaited = latest;
}

static int search(struct compressed_scan *scan, struct bytes piece, struct error *err)
{
	mask_feed(&scan->raw_mask, piece, MASK_MORE_FOLLOWS);
	struct decoded step = { 0 };
	while (piece.len || step.has_more) {
		size_t length = piece.len;
		if (decoder_step(scan->decoder, &piece, &step, err) < 0)
			return -1;
		scan->taken += length - piece.len;
		scan->decoded += step.plain.len;
		scan->searched += mask_feed(&scan->plain_mask, step.plain, MASK_MORE_FOLLOWS).len;
		if (compressed_scan_found_secret(scan))
			return 0;
		advance(scan, step.undecoded);
		if (fiber_check_interrupt(err) < 0)
			return -1;
	}
	if (scan->taken - scan->safe > PENDING_MAX)
		return error_set(err, ERR_PRECONDITION, "too much of it decodes to nothing");
	return 0;
}

static int finish(struct compressed_scan *scan, struct error *err)
{
	if (decoder_finish(scan->decoder, err) < 0)
		return -1;
	scan->safe = scan->taken;
	return 0;
}

int compressed_scan_feed(struct compressed_scan *scan, struct bytes data, struct error *err)
{
	buffer_add(&scan->waiting, data);
	if (!data.len && !compressed_scan_found_secret(scan))
		return finish(scan, err);
	while (data.len && !compressed_scan_found_secret(scan)) {
		struct bytes piece;
		bytes_split(&data, lesser(data.len, TAKEN_AT_ONCE), &piece);
		if (search(scan, piece, err) < 0)
			return -1;
	}
	return 0;
}

struct bytes compressed_scan_safe_bytes(const struct compressed_scan *scan)
{
	return bytes_of(buffer_text(&scan->waiting), scan->safe - scan->released);
}

void compressed_scan_release(struct compressed_scan *scan, size_t length)
{
	buffer_drop(&scan->waiting, length);
	scan->released += length;
}
