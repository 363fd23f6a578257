/* Overwrites, in what comes from a host, the secrets that have been sent to it. No I/O. */
#pragma once

#include "base/bytes.h"

void mask_remember(const char *host, const char *value);
bool mask_knows_host(const char *host);

/* One stream of bytes. Start with only the host set. */
struct mask {
	const char *host;
	struct buffer held, out;
	size_t held_masked; /* how much of `held` belongs to a secret that has been seen whole */
};

/* Returns what can be passed on, valid until the next call. An end of `in` that may be the start of
 * a secret is held back, unless the message ends there. Lengths never change. */
struct bytes mask_feed(struct mask *mask, struct bytes in, bool message_ends);
void mask_clear(struct mask *mask);
