/* Overwrites, in what hosts reply, the secrets that have been sent to any of them. No I/O. */
#pragma once

#include "base/bytes.h"

/* `hosts` is the pattern of the rule that sends it. */
void mask_remember(const char *hosts, const char *value);
void mask_remember_base64(const char *value); /* wherever in an encoded text it stands */
bool mask_knows_host(const char *host);

/* One stream of bytes. Zero is its start. */
struct mask {
	struct buffer held, joined, out;
	size_t held_masked; /* how much of `held` belongs to a secret that has been seen whole */
};

/* The end of the input may be the start of a secret, and so may have to be held back. If only a
 * true start were, a guest that can choose the end of a reply would learn the secret from it. */
enum mask_outlook {
	MASK_MORE_FOLLOWS, /* holds what could start any secret of this kind */
	MASK_PAUSE,        /* holds a true start: the stream has stalled, and its reader waits */
	MASK_END,
};

/* Returns what can be passed on, valid until the next call. Lengths never change. */
struct bytes mask_feed(struct mask *mask, struct bytes in, enum mask_outlook outlook);
void mask_clear(struct mask *mask);
