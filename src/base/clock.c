#include "base/clock.h"

#include <time.h>

#include "base/text.h"

static int64_t read_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int64_t now_ms(void)
{
	return read_ns(CLOCK_MONOTONIC) / 1000000;
}

int64_t now_us(void)
{
	return read_ns(CLOCK_MONOTONIC) / 1000;
}

int64_t wall_ns(void)
{
	return read_ns(CLOCK_REALTIME);
}

int64_t wall_ms(void)
{
	return wall_ns() / 1000000;
}

struct timestamp timestamp_of(int64_t unix_ms)
{
	struct timestamp stamp;
	struct tm parts = { 0 };
	gmtime_r(&(time_t){ unix_ms / 1000 }, &parts);
	size_t used = strftime(stamp.text, sizeof(stamp.text), "%Y-%m-%dT%H:%M:%S", &parts);
	text_format(stamp.text + used, sizeof(stamp.text) - used, ".%03dZ", (int)(unix_ms % 1000));
	return stamp;
}

bool timestamp_parse(const char *text, int64_t *unix_ms)
{
	struct tm time = { 0 }, zone = { 0 };
	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);
	if (!rest)
		return false;
	int64_t ms = 0;
	if (*rest == '.') {
		rest++;
		for (int64_t unit = 100; *rest >= '0' && *rest <= '9'; unit /= 10)
			ms += unit * (*rest++ - '0');
	}
	rest = strptime(rest, "%z", &zone);
	if (!rest || *rest)
		return false;
	*unix_ms = SECONDS(timegm(&time) - zone.tm_gmtoff) + ms;
	return true;
}
