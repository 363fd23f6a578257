/* Keeps secrets out of a host's reply, in whichever form the reply comes. A reply without a secret
 * passes unchanged. A reply that has to be withheld is ERR_PRECONDITION. */
#pragma once

#include "gateway/redaction/compressed_scan.h"
#include "http/channel.h"
#include "http/range.h"

/* The state of one reply. Zero is its start. */
struct redactor {
	struct mask mask;

	/* A compressed body passes as it came, unless its preview holds a secret. */
	const struct coding *coding;
	struct compressed_scan scan;
	struct decoder *decompressor;
	bool is_partial;         /* the status is 206, so the guest needs the compressed bytes */
	struct byte_range range; /* of the compressed body, which is all that the guest gets */

	/* Length-prefixed messages: the end of one must not wait long for the next. */
	const struct framing *framing;
	struct buffer prefix;
	uint64_t left; /* of the current message or WebSocket frame */
	bool frame_is_last;
	uint8_t opcode;
};

void redactor_clear(struct redactor *redactor);

/* Makes the request ask for a reply that is not compressed. */
int redact_prepare_request(struct envelope *request, struct error *err);
void redact_fields(struct redactor *redactor, struct envelope *envelope);

/* A range of a compressed body cannot be searched without what comes before it. The caller then
 * asks for the whole body, and redact_select_range says whether the range can be cut from that. */
bool redact_needs_whole_body(const struct envelope *reply);
bool redact_select_range(struct redactor *redactor, const struct envelope *part,
			 const struct envelope *whole);
bool redact_range_is_done(const struct redactor *redactor); /* the rest need not be read */

/* Call these in this order. During the preview the head is held back, so that a secret in a
 * compressed body can still be masked by decompressing it. `data` is empty at the end. */
int redact_begin_body(struct redactor *redactor, const struct envelope *reply, struct error *err);
bool redact_wants_preview(const struct redactor *redactor);
int redact_preview(struct redactor *redactor, struct bytes data, struct error *err);
int redact_head(struct redactor *redactor, struct envelope *reply, struct error *err);
int redact_pass_previewed(struct redactor *redactor, struct channel *to, struct error *err);
int redact_body(struct redactor *redactor, struct bytes data, struct channel *to,
		struct error *err);

/* A guest that chooses a reply's first bytes can make a message seem to end inside a secret. So the
 * end of a message is held until the next one begins, or until the caller has seen the host
 * pause. */
bool redact_holds_message_end(const struct redactor *redactor);
int redact_release_message_end(struct redactor *redactor, struct channel *to, struct error *err);

/* A relay_filter for the frames that a server sends. `state` is the redactor. */
int redact_websocket(void *state, struct bytes *in, struct buffer *out, struct error *err);
