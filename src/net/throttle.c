#include "net/throttle.h"

#include "base/fiber.h"

#define SECOND_US ((int64_t)1000000)
#define WAIT_MAX_US (10 * SECOND_US)

bool throttle_is_exhausted(const struct throttle *limit)
{
	return limit->next_turn_us > now_us();
}

int throttle_wait(struct throttle *limit, struct error *err)
{
	int64_t now = now_us(), step = SECOND_US / limit->per_second;
	int64_t earliest = now - (limit->burst - 1) * step;
	int64_t turn = limit->next_turn_us ? greater(limit->next_turn_us, earliest) : earliest;
	if (turn - now > WAIT_MAX_US)
		return error_set(err, ERR_RATE_LIMITED, "a sandbox may make %lld %s a second",
				 (long long)limit->per_second, limit->what);
	limit->next_turn_us = turn + step;
	if (turn > now && !fiber_sleep((turn - now + 999) / 1000))
		return error_set(err, ERR_UNAVAILABLE, "interrupted");
	return 0;
}
