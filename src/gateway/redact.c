#include "gateway/redact.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/text.h"

#define PREVIEW_MAX KIB(256)
#define UNSEARCHABLE "the reply cannot be searched for secrets"

#define MESSAGE_ENDS_STREAM 0x02 /* in Connect */
#define MESSAGE_IS_TRAILERS 0x80 /* in gRPC-Web */
#define AMAZON_MESSAGE_MAX MIB(32)

struct framing {
	const char *type;
	size_t prefix_size;
	bool (*read_prefix)(struct bytes prefix, uint64_t *left); /* false if it is unsearchable */
};

void redactor_clear(struct redactor *redactor)
{
	mask_clear(&redactor->mask);
	encoded_clear(&redactor->encoded);
	decoder_free(redactor->unpacker);
	buffer_clear(&redactor->prefix);
}

/* Compressed along with what the guest sent, a secret would show in the reply's length. */
int redact_prepare_request(struct envelope *request, struct error *err)
{
	envelope_remove(request, "Sec-WebSocket-Extensions");
	envelope_remove(request, "grpc-accept-encoding");
	envelope_remove(request, "connect-accept-encoding");
	/* None means the same in practice, and leaves the signatures of signed requests whole. */
	if (h1_get(&request->head, "Accept-Encoding"))
		return envelope_set(request, "Accept-Encoding", "identity", err);
	return 0;
}

static const char *redact_text(struct redactor *redactor, struct envelope *envelope,
			       const char *text)
{
	struct bytes masked = mask_feed(&redactor->mask, bytes_of_text(text), MASK_END);
	return masked.at == (const uint8_t *)text ? text : envelope_keep(envelope, masked);
}

void redact_fields(struct redactor *redactor, struct envelope *envelope)
{
	if (envelope->head.reason)
		envelope->head.reason = redact_text(redactor, envelope, envelope->head.reason);
	FOREACH_FIELD(field, envelope) {
		if (strcasecmp(field->name, "Content-Length") == 0)
			continue;
		field->name = redact_text(redactor, envelope, field->name);
		field->value = redact_text(redactor, envelope, field->value);
	}
}

/* S3 keeps aws-chunked as a label on objects that it serves plain. */
static bool is_compressed(const struct envelope *reply)
{
	FOREACH_FIELD(field, reply)
		if (strcasecmp(field->name, "Content-Encoding") == 0 &&
		    !text_among_any_case(field->value,
					 STRINGS("", "identity", "none", "utf-8", "aws-chunked")))
			return reply->has_body;
	return false;
}

/* "bytes FIRST-LAST/SIZE", as in RFC 9110, section 14.4. */
static bool read_content_range(const struct envelope *reply, struct byte_range *range,
			       uint64_t *size)
{
	const char *text = text_after(h1_get(&reply->head, "Content-Range"), "bytes ");
	const char *slash = text ? strchr(text, '/') : NULL;
	if (!slash || !text_to_u64(slash + 1, size))
		return false;
	auto_free char *as_asked = xformat("bytes=%.*s", (int)(slash - text), text);
	return byte_range_parse(as_asked, *size, range) == RANGE_PART;
}

bool redact_needs_whole_body(const struct envelope *reply)
{
	struct byte_range range;
	uint64_t size;
	if (reply->head.status != 206 || !is_compressed(reply))
		return false;
	return !read_content_range(reply, &range, &size) || range.length < size;
}

static bool agree_on(const struct envelope *a, const struct envelope *b, const char *name)
{
	const char *one = h1_get(&a->head, name), *other = h1_get(&b->head, name);
	return (!one && !other) || text_equal(one, other);
}

bool redact_select_range(struct redactor *redactor, const struct envelope *part,
			 const struct envelope *whole)
{
	struct byte_range range;
	uint64_t size, whole_size;
	const char *length = h1_get(&whole->head, "Content-Length");
	if (whole->head.status != 200 || !whole->has_body ||
	    !read_content_range(part, &range, &size))
		return false;
	if (length && (!text_to_u64(length, &whole_size) || whole_size != size))
		return false;
	if (!agree_on(part, whole, "Content-Encoding") || !agree_on(part, whole, "ETag") ||
	    !agree_on(part, whole, "Last-Modified"))
		return false;
	redactor->slice = range;
	redactor->is_partial = true;
	return true;
}

/* Any other flag says that the message is compressed. */
static bool read_grpc_prefix(struct bytes prefix, uint64_t *left)
{
	uint64_t flags = 0;
	bytes_split_uint(&prefix, 1, &flags);
	bytes_split_big_endian(&prefix, 4, left);
	return !flags || flags == MESSAGE_ENDS_STREAM || flags == MESSAGE_IS_TRAILERS;
}

static bool read_amazon_prefix(struct bytes prefix, uint64_t *left)
{
	uint64_t size = 0;
	bytes_split_big_endian(&prefix, 4, &size);
	*left = size - 4;
	return size >= 4 && size <= AMAZON_MESSAGE_MAX;
}

static const struct framing *framing_of(const char *type)
{
	static const struct framing framings[] = {
		{ "application/grpc", 5, read_grpc_prefix },
		{ "application/grpc-web", 5, read_grpc_prefix },
		{ "application/connect", 5, read_grpc_prefix },
		{ "application/vnd.amazon.eventstream", 4, read_amazon_prefix },
	};
	FOREACH(framing, framings) {
		const char *rest = text_after(type, framing->type);
		if (rest && (!*rest || strchr("+;", *rest)))
			return framing;
	}
	return NULL;
}

int redact_begin_body(struct redactor *redactor, const struct envelope *reply, struct error *err)
{
	if (!is_compressed(reply)) {
		redactor->framing = framing_of(h1_get(&reply->head, "Content-Type"));
		return 0;
	}
	if (h1_count(&reply->head, "Content-Encoding") == 1 && !redact_needs_whole_body(reply))
		redactor->coding = coding_named(h1_get(&reply->head, "Content-Encoding"));
	if (!redactor->coding)
		return error_set(err, ERR_PRECONDITION,
				 UNSEARCHABLE ": it is not compressed once, as a whole, with gzip, "
					      "deflate, br or zstd");
	redactor->encoded.decoder = decoder_new(redactor->coding);
	redactor->is_partial |= reply->head.status == 206;
	if (!redactor->slice.length)
		redactor->slice.length = UINT64_MAX;
	return 0;
}

static uint64_t slice_end(const struct redactor *redactor)
{
	return redactor->slice.offset + redactor->slice.length;
}

bool redact_wants_preview(const struct redactor *redactor)
{
	const struct encoded *body = &redactor->encoded;
	return body->decoder && !encoded_holds_secret(body) && body->waiting.len < PREVIEW_MAX &&
	       body->cleared < slice_end(redactor);
}

int redact_preview(struct redactor *redactor, struct bytes data, struct error *err)
{
	struct encoded *body = &redactor->encoded;
	if (encoded_take(body, data, err) < 0)
		return error_wrap(err, UNSEARCHABLE);
	if (body->released < redactor->slice.offset)
		encoded_release(body,
				lesser(body->cleared, redactor->slice.offset) - body->released);
	if (!data.len && redactor->slice.length != UINT64_MAX && body->taken < slice_end(redactor))
		return error_set(err, ERR_PRECONDITION, "the reply ends before its range does");
	return 0;
}

static int withhold(struct error *err)
{
	return error_set(err, ERR_PRECONDITION,
			 "the reply is compressed and holds a secret, which cannot be masked in a "
			 "range or once the reply has begun");
}

int redact_head(struct redactor *redactor, struct envelope *reply, struct error *err)
{
	if (encoded_holds_secret(&redactor->encoded)) {
		if (redactor->is_partial)
			return withhold(err);
		redactor->unpacker = decoder_new(redactor->coding);
		envelope_remove(reply, "Content-Encoding");
		envelope_remove(reply, "Content-Length");
	}
	redact_fields(redactor, reply);
	return 0;
}

static int pass(struct redactor *redactor, struct bytes data, enum mask_outlook outlook,
		struct channel *to, struct error *err)
{
	struct bytes masked = mask_feed(&redactor->mask, data, outlook);
	if (masked.len)
		return to->ops->write_body(to, masked, err);
	return 0;
}

static int pass_unpacked(struct redactor *redactor, struct bytes data, struct channel *to,
			 struct error *err)
{
	if (!data.len && decoder_finish(redactor->unpacker, err) < 0)
		return error_wrap(err, UNSEARCHABLE);
	if (!data.len)
		return pass(redactor, data, MASK_END, to, err);
	for (struct decoded step = { 0 }; data.len || step.has_more;) {
		if (decoder_step(redactor->unpacker, &data, &step, err) < 0)
			return error_wrap(err, UNSEARCHABLE);
		if (pass(redactor, step.plain, MASK_MORE_FOLLOWS, to, err) < 0 ||
		    fiber_check_interrupt(err) < 0)
			return -1;
	}
	return 0;
}

static int pass_cleared(struct redactor *redactor, struct channel *to, struct error *err)
{
	struct encoded *body = &redactor->encoded;
	struct bytes cleared = encoded_cleared(body);
	cleared.len = lesser(cleared.len, slice_end(redactor) - body->released);
	if (!cleared.len)
		return 0;
	if (to->ops->write_body(to, cleared, err) < 0)
		return -1;
	encoded_release(body, cleared.len);
	return 0;
}

int redact_pass_previewed(struct redactor *redactor, struct channel *to, struct error *err)
{
	if (!redactor->unpacker)
		return pass_cleared(redactor, to, err);
	int result = pass_unpacked(redactor, buffer_bytes(&redactor->encoded.waiting), to, err);
	encoded_clear(&redactor->encoded);
	return result;
}

static int pass_encoded(struct redactor *redactor, struct bytes data, struct channel *to,
			struct error *err)
{
	if (redact_preview(redactor, data, err) < 0)
		return -1;
	if (encoded_holds_secret(&redactor->encoded))
		return withhold(err);
	return pass_cleared(redactor, to, err);
}

bool redact_holds_message_end(const struct redactor *redactor)
{
	return redactor->framing && !redactor->left && redactor->mask.held.len;
}

int redact_release_message_end(struct redactor *redactor, struct channel *to, struct error *err)
{
	return pass(redactor, bytes_of("", 0), MASK_END, to, err);
}

static int refuse_message(struct error *err)
{
	return error_set(err, ERR_PRECONDITION,
			 UNSEARCHABLE ": a message is compressed or malformed");
}

static int pass_prefix(struct redactor *redactor, struct bytes *data, struct channel *to,
		       struct error *err)
{
	struct buffer *prefix = &redactor->prefix;
	struct bytes piece;
	bytes_split(data, lesser(data->len, redactor->framing->prefix_size - prefix->len), &piece);
	buffer_add(prefix, piece);
	/* Its first byte is flags or the top of a length, and no ASCII secret holds such a byte. */
	if (prefix->at[0] > MESSAGE_ENDS_STREAM && prefix->at[0] != MESSAGE_IS_TRAILERS)
		return refuse_message(err);
	if (redact_release_message_end(redactor, to, err) < 0)
		return -1;
	if (prefix->len < redactor->framing->prefix_size)
		return 0;
	struct bytes whole = buffer_bytes(prefix);
	prefix->len = 0;
	if (!redactor->framing->read_prefix(whole, &redactor->left))
		return refuse_message(err);
	/* Searched too, because a secret could begin among the bytes of the length. */
	return pass(redactor, whole, MASK_MORE_FOLLOWS, to, err);
}

static int pass_message(struct redactor *redactor, struct bytes *data, struct channel *to,
			struct error *err)
{
	struct bytes piece;
	bytes_split(data, lesser(data->len, redactor->left), &piece);
	redactor->left -= piece.len;
	return pass(redactor, piece, MASK_MORE_FOLLOWS, to, err);
}

static int pass_messages(struct redactor *redactor, struct bytes data, struct channel *to,
			 struct error *err)
{
	if (!data.len)
		return pass(redactor, buffer_bytes(&redactor->prefix), MASK_END, to, err);
	while (data.len)
		if ((redactor->left ? pass_message : pass_prefix)(redactor, &data, to, err) < 0)
			return -1;
	return 0;
}

int redact_body(struct redactor *redactor, struct bytes data, struct channel *to, struct error *err)
{
	if (redactor->unpacker)
		return pass_unpacked(redactor, data, to, err);
	if (redactor->coding)
		return pass_encoded(redactor, data, to, err);
	if (redactor->framing)
		return pass_messages(redactor, data, to, err);
	return pass(redactor, data, data.len ? MASK_MORE_FOLLOWS : MASK_END, to, err);
}

bool redact_range_is_done(const struct redactor *redactor)
{
	return redactor->slice.length && redactor->encoded.released == slice_end(redactor);
}
