#include "http/range.h"

#include "base/text.h"

enum range_verdict byte_range_parse(const char *field, uint64_t size, struct byte_range *range)
{
	char text[48], *last_text = text;
	uint64_t first = 0, last = UINT64_MAX;
	*range = (struct byte_range){ 0, size };
	if (!text_after(field, "bytes=") || !text_copy(text, field + strlen("bytes=")))
		return RANGE_WHOLE;
	const char *first_text = strsep(&last_text, "-");
	if (!last_text || (*first_text && !text_to_u64(first_text, &first)) ||
	    ((*last_text || !*first_text) && !text_to_u64(last_text, &last)) || last < first)
		return RANGE_WHOLE;
	if (!*first_text) {
		first = size - lesser(last, size);
		last = UINT64_MAX;
	}
	if (first >= size)
		return RANGE_UNSATISFIABLE;
	*range = (struct byte_range){ first, lesser(last, size - 1) - first + 1 };
	return RANGE_PART;
}
