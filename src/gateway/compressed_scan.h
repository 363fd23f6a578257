/* Searches a compressed body for secrets without changing it. Its bytes wait here until all that
 * they decode to has been searched. No I/O. */
#pragma once

#include "gateway/decoder.h"
#include "gateway/mask.h"

struct encoded {
	struct decoder *decoder;
	struct mask plain_mask, raw_mask; /* the second is for the likes of gzip's file name */
	struct buffer waiting;
	uint64_t released, cleared, taken; /* offsets in the body as it was sent */
	uint64_t decoded, searched;        /* offsets in its text */
	/* The body is cleared up to `raw` once its text has been searched up to `plain`. */
	struct checkpoint {
		uint64_t raw, plain;
	} awaited;
};

void encoded_clear(struct encoded *body);

/* `data` is empty at the end. Once a secret has been found, it is only kept. */
int encoded_take(struct encoded *body, struct bytes data, struct error *err);
bool encoded_holds_secret(const struct encoded *body);

struct bytes encoded_cleared(const struct encoded *body); /* from the offset `released` on */
void encoded_release(struct encoded *body, size_t length);
