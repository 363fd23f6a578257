#include "gateway/redaction/redact.h"

#include <strings.h>

#include "gateway/redaction/redact_private.h"

void redactor_clear(struct redactor *redactor)
{
	mask_clear(&redactor->mask);
	compressed_scan_clear(&redactor->scan);
	decoder_free(redactor->decompressor);
	buffer_clear(&redactor->prefix);
}

/* Compressed along with what the guest sent, a secret would show in the reply's length. */
int redact_prepare_request(struct envelope *request, struct error *err)
{
	envelope_remove(request, "Sec-WebSocket-Extensions");
	envelope_remove(request, "grpc-accept-encoding");
	envelope_remove(request, "connect-accept-encoding");
	/* An absent field means the same in practice, and adding one could break a signature. */
	if (h1_get(&request->head, "Accept-Encoding"))
		return envelope_set(request, "Accept-Encoding", "identity", err);
	return 0;
}

static const char *redact_text(struct redactor *redactor, struct envelope *envelope,
			       const char *text)
{
	struct bytes masked = mask_feed(&redactor->mask, bytes_of_text(text), MASK_END);
	if (masked.at == (const uint8_t *)text) /* nothing was masked */
		return text;
	return envelope_keep(envelope, masked);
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

int redact_begin_body(struct redactor *redactor, const struct envelope *reply, struct error *err)
{
	if (reply_is_compressed(reply))
		return redact_begin_compressed(redactor, reply, err);
	redactor->framing = framing_of(h1_get(&reply->head, "Content-Type"));
	return 0;
}

int redact_head(struct redactor *redactor, struct envelope *reply, struct error *err)
{
	bool must_decompress = compressed_scan_found_secret(&redactor->scan);
	if (must_decompress && redact_begin_decompressing(redactor, reply, err) < 0)
		return -1;
	redact_fields(redactor, reply);
	return 0;
}

int redact_body(struct redactor *redactor, struct bytes data, struct channel *to, struct error *err)
{
	if (redactor->coding)
		return redact_compressed(redactor, data, to, err);
	if (redactor->framing)
		return redact_messages(redactor, data, to, err);
	return pass_masked(redactor, data, data.len ? MASK_MORE_FOLLOWS : MASK_END, to, err);
}
