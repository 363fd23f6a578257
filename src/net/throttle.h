/* A rate limit that makes its callers wait their turn. */
#pragma once

#include "base/error.h"

struct throttle {
	const char *what; /* is limited: a plural noun for the error message */
	int64_t per_second, burst;
	int64_t next_turn_us;
};

/* Fails at once, with ERR_RATE_LIMITED, if the wait would be over ten seconds. */
int throttle_wait(struct throttle *throttle, struct error *err);
bool throttle_is_exhausted(const struct throttle *throttle); /* the next caller would wait */
