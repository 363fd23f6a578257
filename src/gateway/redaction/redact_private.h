/* What the parts of the redactor share. */
#pragma once

#include "gateway/redaction/redact.h"

#define UNSEARCHABLE "the reply cannot be searched for secrets"

/* Masks plain text, and writes as much of it as need not be held back. */
static inline int pass_masked(struct redactor *redactor, struct bytes data,
			      enum mask_outlook outlook, struct channel *to, struct error *err)
{
	struct bytes masked = mask_feed(&redactor->mask, data, outlook);
	if (!masked.len)
		return 0;
	return to->ops->write_body(to, masked, err);
}

/* In redact_compressed.c. */
bool reply_is_compressed(const struct envelope *reply);
int redact_begin_compressed(struct redactor *redactor, const struct envelope *reply,
			    struct error *err);
int redact_begin_decompressing(struct redactor *redactor, struct envelope *reply,
			       struct error *err);
int redact_compressed(struct redactor *redactor, struct bytes data, struct channel *to,
		      struct error *err);

/* In redact_messages.c. */
const struct framing *framing_of(const char *content_type); /* NULL if it has none */
int redact_messages(struct redactor *redactor, struct bytes data, struct channel *to,
		    struct error *err);
