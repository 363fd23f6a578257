/* Redacts a compressed body, or a range of one. */
#include "base/alloc.h"
#include "base/fiber.h"
#include "base/text.h"
#include "gateway/redaction/redact_private.h"

#define PREVIEW_MAX KIB(256)
#define WHOLE_BODY UINT64_MAX /* as the length of a range */

/* S3 keeps aws-chunked as a label on objects that it serves plain. */
bool reply_is_compressed(const struct envelope *reply)
{
	FOREACH_FIELD(field, reply)
		if (strcasecmp(field->name, "Content-Encoding") == 0 &&
		    !text_among_any_case(field->value,
					 STRINGS("", "identity", "none", "utf-8", "aws-chunked")))
			return reply->has_body;
	return false;
}

/* Reads "bytes FIRST-LAST/SIZE" (RFC 9110, section 14.4). */
static bool read_content_range(const struct envelope *reply, struct byte_range *range,
			       uint64_t *size)
{
	const char *text = text_after(h1_get(&reply->head, "Content-Range"), "bytes ");
	if (!text)
		return false;
	const char *slash = strchr(text, '/');
	if (!slash || !text_to_u64(slash + 1, size))
		return false;
	auto_free char *as_asked = xformat("bytes=%.*s", (int)(slash - text), text);
	return byte_range_parse(as_asked, *size, range) == RANGE_PART;
}

bool redact_needs_whole_body(const struct envelope *reply)
{
	struct byte_range range;
	uint64_t size;
	if (reply->head.status != 206 || !reply_is_compressed(reply))
		return false;
	return !read_content_range(reply, &range, &size) || range.length < size;
}

static bool agree_on(const struct envelope *a, const struct envelope *b, const char *name)
{
	const char *one = h1_get(&a->head, name);
	const char *other = h1_get(&b->head, name);
	return (!one && !other) || text_equal(one, other);
}

/* Whether `whole` carries the very body, of `size` bytes, that `part` is a range of. */
static bool is_same_body(const struct envelope *part, const struct envelope *whole, uint64_t size)
{
	const char *length = h1_get(&whole->head, "Content-Length");
	uint64_t whole_size = size;
	if (length && !text_to_u64(length, &whole_size))
		return false;
	return whole_size == size && agree_on(part, whole, "Content-Encoding") &&
	       agree_on(part, whole, "ETag") && agree_on(part, whole, "Last-Modified");
}

bool redact_select_range(struct redactor *redactor, const struct envelope *part,
			 const struct envelope *whole)
{
	if (whole->head.status != 200 || !whole->has_body)
		return false;
	struct byte_range range;
	uint64_t size;
	if (!read_content_range(part, &range, &size) || !is_same_body(part, whole, size))
		return false;
	redactor->range = range;
	redactor->is_partial = true;
	return true;
}

int redact_begin_compressed(struct redactor *redactor, const struct envelope *reply,
			    struct error *err)
{
	if (h1_count(&reply->head, "Content-Encoding") == 1 && !redact_needs_whole_body(reply))
		redactor->coding = coding_named(h1_get(&reply->head, "Content-Encoding"));
	if (!redactor->coding)
		return error_set(err, ERR_PRECONDITION,
				 UNSEARCHABLE ": it is not compressed once, as a whole, with gzip, "
					      "deflate, br or zstd");
	redactor->scan.decoder = decoder_new(redactor->coding);
	if (reply->head.status == 206)
		redactor->is_partial = true;
	if (!redactor->range.length)
		redactor->range.length = WHOLE_BODY;
	return 0;
}

static uint64_t range_end(const struct redactor *redactor)
{
	return redactor->range.offset + redactor->range.length;
}

bool redact_range_is_done(const struct redactor *redactor)
{
	return redactor->range.length && redactor->scan.released == range_end(redactor);
}

bool redact_wants_preview(const struct redactor *redactor)
{
	const struct compressed_scan *scan = &redactor->scan;
	if (!scan->decoder || compressed_scan_found_secret(scan))
		return false;
	return scan->waiting.len < PREVIEW_MAX && scan->safe < range_end(redactor);
}

int redact_preview(struct redactor *redactor, struct bytes data, struct error *err)
{
	struct compressed_scan *scan = &redactor->scan;
	const struct byte_range *range = &redactor->range;
	if (compressed_scan_feed(scan, data, err) < 0)
		return error_wrap(err, UNSEARCHABLE);
	if (scan->released < range->offset) /* what comes before the range is dropped */
		compressed_scan_release(scan, lesser(scan->safe, range->offset) - scan->released);
	if (!data.len && range->length != WHOLE_BODY && scan->taken < range_end(redactor))
		return error_set(err, ERR_PRECONDITION, "the reply ends before its range does");
	return 0;
}

static int withhold(struct error *err)
{
	return error_set(err, ERR_PRECONDITION,
			 "the reply is compressed and holds a secret, which cannot be masked in a "
			 "range or once the reply has begun");
}

int redact_begin_decompressing(struct redactor *redactor, struct envelope *reply, struct error *err)
{
	if (redactor->is_partial)
		return withhold(err);
	redactor->decompressor = decoder_new(redactor->coding);
	envelope_remove(reply, "Content-Encoding");
	envelope_remove(reply, "Content-Length");
	return 0;
}

static int pass_decompressed(struct redactor *redactor, struct bytes data, struct channel *to,
			     struct error *err)
{
	if (!data.len) {
		if (decoder_finish(redactor->decompressor, err) < 0)
			return error_wrap(err, UNSEARCHABLE);
		return pass_masked(redactor, data, MASK_END, to, err);
	}
	struct decoded step;
	do {
		if (decoder_step(redactor->decompressor, &data, &step, err) < 0)
			return error_wrap(err, UNSEARCHABLE);
		if (pass_masked(redactor, step.plain, MASK_MORE_FOLLOWS, to, err) < 0 ||
		    fiber_check_interrupt(err) < 0)
			return -1;
	} while (data.len || step.has_more);
	return 0;
}

static int pass_safe_bytes(struct redactor *redactor, struct channel *to, struct error *err)
{
	struct compressed_scan *scan = &redactor->scan;
	struct bytes safe = compressed_scan_safe_bytes(scan);
	safe.len = lesser(safe.len, range_end(redactor) - scan->released);
	if (!safe.len)
		return 0;
	if (to->ops->write_body(to, safe, err) < 0)
		return -1;
	compressed_scan_release(scan, safe.len);
	return 0;
}

int redact_pass_previewed(struct redactor *redactor, struct channel *to, struct error *err)
{
	if (!redactor->decompressor)
		return pass_safe_bytes(redactor, to, err);
	int result = pass_decompressed(redactor, buffer_bytes(&redactor->scan.waiting), to, err);
	compressed_scan_clear(&redactor->scan);
	return result;
}

int redact_compressed(struct redactor *redactor, struct bytes data, struct channel *to,
		      struct error *err)
{
	if (redactor->decompressor)
		return pass_decompressed(redactor, data, to, err);
	if (redact_preview(redactor, data, err) < 0)
		return -1;
	if (compressed_scan_found_secret(&redactor->scan))
		return withhold(err);
	return pass_safe_bytes(redactor, to, err);
}
