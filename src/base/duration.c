#include "base/duration.h"

#include "base/text.h"

#define DURATION_TEXT_MAX 24
#define WHOLE_DIGITS_MAX 9
#define NS_PER_MS 1000000
#define NS_PER_SECOND 1000000000ULL

/* Returns 0 for anything but a unit. */
static unsigned seconds_in(const char *unit)
{
	static const struct {
		const char *name;
		unsigned seconds;
	} units[] = { { "s", 1 }, { "m", 60 }, { "h", 3600 }, { "d", 86400 } };
	FOREACH(each, units)
		if (text_equal(unit, each->name))
			return each->seconds;
	return 0;
}

bool duration_parse(const char *text, int64_t *ms)
{
	size_t whole = strspn(text, DIGITS);
	if (strlen(text) > DURATION_TEXT_MAX || whole < 1 || whole > WHOLE_DIGITS_MAX)
		return false;
	bool has_point = text[whole] == '.';
	size_t places = has_point ? strspn(text + whole + 1, DIGITS) : 0;
	if (has_point && !places)
		return false;
	const char *unit = text + whole + has_point + places;
	unsigned seconds = seconds_in(unit);
	if (!seconds)
		return false;

	/* At most 22 digits, times at most 8.64e13, fit. */
	unsigned __int128 ns = 0, scale = 1;
	for (const char *at = text; at < unit; at++)
		if (*at != '.')
			ns = ns * 10 + (unsigned)(*at - '0');
	for (size_t i = 0; i < places; i++)
		scale *= 10;
	ns *= seconds * NS_PER_SECOND;
	*ms = (int64_t)((ns / scale + NS_PER_MS - 1) / NS_PER_MS);
	return ns && ns % scale == 0;
}
