/* Keeps secrets out of what a host replies, in whichever form the reply comes, and leaves a reply
 * that holds none as it is. A reply that has to be withheld is ERR_PRECONDITION. */
#pragma once

#include "gateway/compressed_scan.h"
#include "http/channel.h"
#include "http/range.h"

/* Zero is the start of a reply. */
struct redactor {
	struct mask mask;

	/* A compressed body goes on as it came, unless its start holds a secret. */
	const struct coding *coding;
	struct encoded encoded;
	struct decoder *unpacker;
	bool is_partial;         /* its status is 206, so it cannot be unpacked */
	struct byte_range slice; /* all that the guest gets of it */

	/* Messages with a length: the end of one must not wait long for the next. */
	const struct framing *framing;
	struct buffer prefix;
	uint64_t left;
	bool frame_is_last;
	uint8_t opcode;
};

void redactor_clear(struct redactor *redactor);

/* Asks for a reply that can be screened. */
int redact_prepare_request(struct envelope *request, struct error *err);
void redact_fields(struct redactor *redactor, struct envelope *envelope);

/* A range of a compressed body cannot be searched without what comes before it. The caller asks
 * for the whole, and screen_slice says whether the range can be cut from that. */
bool redact_needs_whole_body(const struct envelope *reply);
bool redact_select_range(struct redactor *redactor, const struct envelope *part,
			 const struct envelope *whole);

/* These follow in this order. In a preview the head waits, so that a secret in a compressed body
 * can still be masked by unpacking it. `data` is empty at the end. */
int redact_begin_body(struct redactor *redactor, const struct envelope *reply, struct error *err);
bool redact_wants_preview(const struct redactor *redactor);
int redact_preview(struct redactor *redactor, struct bytes data, struct error *err);
int redact_head(struct redactor *redactor, struct envelope *reply, struct error *err);
int redact_pass_previewed(struct redactor *redactor, struct channel *to, struct error *err);
int redact_body(struct redactor *redactor, struct bytes data, struct channel *to,
		struct error *err);

/* A guest that chooses a reply's first bytes can make a message seem to end inside a secret. So the
 * end of one waits for the next message, or for the caller to confirm that the host has paused. */
bool redact_holds_message_end(const struct redactor *redactor);
int redact_release_message_end(struct redactor *redactor, struct channel *to, struct error *err);

bool redact_range_is_done(const struct redactor *redactor); /* the rest need not be read */

/* A relay_filter for the frames that a server sends. */
int redact_websocket(void *redactor, struct bytes *in, struct buffer *out, struct error *err);
