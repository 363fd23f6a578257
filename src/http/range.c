#include "http/range.h"

#include "base/text.h"

/* Reads "FIRST-LAST", "FIRST-" or "-COUNT", and may leave `last` beyond the end. */
static bool parse_bounds(char *text, uint64_t size, uint64_t *first, uint64_t *last)
{
	const char *before = strsep(&text, "-");
	const char *after = text;
	if (!after)
		return false;

	*last = UINT64_MAX;
	if (!*before) {
		uint64_t count;
		if (!text_to_u64(after, &count))
			return false;
		*first = size - lesser(count, size);
		return true;
	}
	if (!text_to_u64(before, first))
		return false;
	if (*after && !text_to_u64(after, last))
		return false;
	return *first <= *last;
}

enum range_verdict byte_range_parse(const char *field, uint64_t size, struct byte_range *range)
{
	*range = (struct byte_range){ 0, size };
	const char *bounds = text_after(field, "bytes=");
	char copy[48];
	uint64_t first, last;
	if (!bounds || !text_copy(copy, bounds) || !parse_bounds(copy, size, &first, &last))
		return RANGE_WHOLE;
	if (first >= size)
		return RANGE_UNSATISFIABLE;
	*range = (struct byte_range){ first, lesser(last, size - 1) - first + 1 };
	return RANGE_PART;
}
