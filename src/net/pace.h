/* A rate limit that makes its callers wait their turn. */
#pragma once

#include "base/error.h"

struct pace_limit {
	const char *what; /* in the plural, for the refusal */
	int64_t per_second, burst;
	int64_t next_turn_us;
};

/* Fails with ERR_RATE_LIMITED, at once, if the wait would be over ten seconds. */
int pace_await_turn(struct pace_limit *limit, struct error *err);
bool pace_is_spent(const struct pace_limit *limit); /* the next caller would wait */
