/* Overwrites, in what hosts reply, the secrets that have been sent to any of them. No I/O. */
#pragma once

#include "base/bytes.h"

/* `hosts` is the host pattern of the rule that sends the value. */
void mask_remember(const char *hosts, const char *value);
void mask_remember_base64(const char *value); /* wherever in an encoded text it stands */
/* Remembers a credential that is a header's whole value, and the parts that a host may echo. */
void mask_remember_header(const char *hosts, const char *name, const char *value);
bool mask_knows_host(const char *host);

/* The state of masking one stream of bytes. Zero is its start. */
struct mask {
	struct buffer held;   /* the end of the earlier input, unmasked */
	struct buffer joined; /* `held` and the new input */
	struct buffer out;    /* the masked copy, if a secret was found */
	size_t held_masked;   /* how much of `held` belongs to a secret that has been seen whole */
	bool has_found;
};

/* The end of the input may be the start of a secret, and so is held back until more follows. How
 * much depends on the input alone: otherwise a guest that can choose the end of a reply would learn
 * the secret from it, byte by byte. No secret has a control character, so a complete line is
 * never held back. */
enum mask_outlook { MASK_MORE_FOLLOWS, MASK_END };

/* Returns what can be passed on, valid until the next call. Lengths never change. */
struct bytes mask_feed(struct mask *mask, struct bytes in, enum mask_outlook outlook);
void mask_clear(struct mask *mask);
