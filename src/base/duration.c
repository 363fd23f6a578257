#include "base/duration.h"

#include "base/text.h"

bool duration_parse(const char *text, int64_t *ms)
{
	static const char units[] = "smhd";
	static const unsigned seconds_in[] = { 1, 60, 3600, 86400 };

	size_t whole = strspn(text, DIGITS);
	bool pointed = text[whole] == '.';
	size_t places = pointed ? strspn(text + whole + 1, DIGITS) : 0;
	const char *unit = text + whole + pointed + places;
	if (strlen(text) > 24 || whole < 1 || whole > 9 || (pointed && !places) ||
	    !text_made_of(unit, units, 1, 1))
		return false;

	/* At most 22 digits, times at most 8.64e13, fit. */
	unsigned __int128 ns = 0, scale = 1;
	for (const char *at = text; at < unit; at++)
		ns = *at == '.' ? ns : ns * 10 + (unsigned)(*at - '0');
	for (size_t i = 0; i < places; i++)
		scale *= 10;
	ns *= seconds_in[strchr(units, *unit) - units] * 1000000000ULL;
	*ms = (int64_t)((ns / scale + 999999) / 1000000);
	return ns && ns % scale == 0;
}
