/* Signs a message with a shared secret, as the Standard Webhooks specification says. No I/O. */
#pragma once

#include "base/id.h"

struct secret webhook_secret_new(void);

/* Adds the three header fields. The body must not hold a NUL. */
void webhook_sign(const char *secret, const char *message_id, int64_t unix_seconds,
		  const char *body, struct buffer *fields);
