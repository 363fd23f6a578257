/* One byte range of a Range field (RFC 9110, section 14). */
#pragma once

#include <stdint.h>

enum range_verdict { RANGE_WHOLE, RANGE_PART, RANGE_UNSATISFIABLE };

struct byte_range {
	uint64_t offset, length;
};

/* `field` may be NULL. Anything but a single range gets the whole, as the RFC allows. */
enum range_verdict byte_range_parse(const char *field, uint64_t size, struct byte_range *range);
