/* A rate limit that makes its callers wait their turn. */
#pragma once

#include "base/error.h"

struct throttle {
	const char *what; /* in the plural, for the refusal */
	int64_t per_second, burst;
	int64_t next_turn_us;
};

/* Fails with ERR_RATE_LIMITED, at once, if the wait would be over ten seconds. */
int throttle_wait(struct throttle *limit, struct error *err);
bool throttle_is_exhausted(const struct throttle *limit); /* the next caller would wait */
