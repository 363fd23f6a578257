/* Redacts a body that is a stream of length-prefixed messages: gRPC, gRPC-Web, Connect, or one of
 * Amazon's event streams. */
#include "base/text.h"
#include "gateway/redaction/redact_private.h"

#define MESSAGE_ENDS_STREAM 0x02 /* in Connect */
#define MESSAGE_IS_TRAILERS 0x80 /* in gRPC-Web */
#define AMAZON_MESSAGE_MAX MIB(32)

struct framing {
	const char *type;
	size_t prefix_size;
	bool (*read_prefix)(struct bytes prefix, uint64_t *left); /* false if unsearchable */
};

/* Any flag other than these two says that the message is compressed. */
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

const struct framing *framing_of(const char *content_type)
{
	static const struct framing framings[] = {
		{ "application/grpc", 5, read_grpc_prefix },
		{ "application/grpc-web", 5, read_grpc_prefix },
		{ "application/connect", 5, read_grpc_prefix },
		{ "application/vnd.amazon.eventstream", 4, read_amazon_prefix },
	};
	FOREACH(framing, framings) {
		const char *rest = text_after(content_type, framing->type);
		if (rest && (!*rest || strchr("+;", *rest)))
			return framing;
	}
	return NULL;
}

bool redact_holds_message_end(const struct redactor *redactor)
{
	return redactor->framing && !redactor->left && redactor->mask.held.len;
}

int redact_release_message_end(struct redactor *redactor, struct channel *to, struct error *err)
{
	return pass_masked(redactor, bytes_of("", 0), MASK_END, to, err);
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
	/* A prefix starts with flags or the top of a length, a byte that no ASCII secret holds. */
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
	/* The prefix is searched too, because a secret could begin among its bytes. */
	return pass_masked(redactor, whole, MASK_MORE_FOLLOWS, to, err);
}

static int pass_message(struct redactor *redactor, struct bytes *data, struct channel *to,
			struct error *err)
{
	struct bytes piece;
	bytes_split(data, lesser(data->len, redactor->left), &piece);
	redactor->left -= piece.len;
	return pass_masked(redactor, piece, MASK_MORE_FOLLOWS, to, err);
}

int redact_messages(struct redactor *redactor, struct bytes data, struct channel *to,
		    struct error *err)
{
	if (!data.len)
		return pass_masked(redactor, buffer_bytes(&redactor->prefix), MASK_END, to, err);
	while (data.len) {
		int result;
		if (redactor->left)
			result = pass_message(redactor, &data, to, err);
		else
			result = pass_prefix(redactor, &data, to, err);
		if (result < 0)
			return -1;
	}
	return 0;
}
