#include "net/throttle.h"

#include "base/fiber.h"

#define SECOND_US ((int64_t)1000000)
#define WAIT_MAX_US (10 * SECOND_US)

bool throttle_is_exhausted(const struct throttle *throttle)
{
	return throttle->next_turn_us > now_us();
}

int throttle_wait(struct throttle *throttle, struct error *err)
{
	int64_t now = now_us(), step = SECOND_US / throttle->per_second;
	int64_t earliest = now - (throttle->burst - 1) * step;
	int64_t turn =
		throttle->next_turn_us ? greater(throttle->next_turn_us, earliest) : earliest;
	if (turn - now > WAIT_MAX_US)
		return error_set(err, ERR_RATE_LIMITED, "a sandbox may make %lld %s a second",
				 (long long)throttle->per_second, throttle->what);
	throttle->next_turn_us = turn + step;
	if (turn > now && !fiber_sleep((turn - now + 999) / 1000))
		return error_set(err, ERR_UNAVAILABLE, "interrupted");
	return 0;
}
