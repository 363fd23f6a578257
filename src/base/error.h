/* Errors gain context on the way up and are logged once. A function that takes a `struct error`
 * fills it when it returns -1 or NULL. */
#pragma once

#include "base/macros.h"

enum error_kind {
	ERR_INTERNAL,
	ERR_INVALID,
	ERR_WRONG_SHAPE, /* well-formed, but a value has the wrong type */
	ERR_WRONG_MEDIA,
	ERR_WRONG_METHOD,
	ERR_TOO_LARGE,
	ERR_UNAUTHORIZED,
	ERR_FORBIDDEN,
	ERR_NOT_FOUND,
	ERR_CONFLICT,
	ERR_BUSY, /* a conflict that passes by itself */
	ERR_KEY_REUSED,
	ERR_PRECONDITION,
	ERR_RATE_LIMITED,
	ERR_CAPACITY,
	ERR_UNAVAILABLE,
	ERR_TIMEOUT,
	ERR_STALLED,  /* the client took too long */
	ERR_UPSTREAM, /* a server in the guest has failed */
	ERR_OUT_OF_RANGE,
	ERR_KIND_COUNT,
};

/* One particular failure that some callers handle. The module that reports it defines a constant,
 * which they compare by address. */
struct error_cause {
	const char *description;
};

struct error {
	enum error_kind kind;
	int errnum;                      /* errno, or 0 */
	const struct error_cause *cause; /* or NULL */
	unsigned retry_after_s;          /* of ERR_RATE_LIMITED, if it is known */
	bool is_transient; /* an outage that ends by itself, so that a retry is worth it */
	char text[512];
	size_t detail_count;
	struct error_detail {
		const char *key; /* a literal */
		char value[80];
	} details[3];
};

PRINTF(3, 4) void error_fill(struct error *err, enum error_kind kind, const char *format, ...);
PRINTF(2, 3) void error_fill_errno(struct error *err, const char *format, ...);
PRINTF(2, 3) void error_prefix(struct error *err, const char *format, ...);
PRINTF(3, 4) void error_add_detail(struct error *err, const char *key, const char *format, ...);
void error_rekind(struct error *err, enum error_kind kind);

/* The macros below yield -1 inline, so that compilers and analysers follow the failing path. */
static inline int error_result(void)
{
	return -1;
}
#define error_set(...) (error_fill(__VA_ARGS__), error_result())
#define error_sys(...) (error_fill_errno(__VA_ARGS__), error_result())
#define error_wrap(...) (error_prefix(__VA_ARGS__), error_result())
#define error_as(err, kind) (error_rekind(err, kind), error_result())

/* A request's field has a value outside its limits. */
#define error_field(err, field, ...)                                                             \
	(error_fill(err, ERR_INVALID, __VA_ARGS__), error_add_detail(err, "field", "%s", field), \
	 error_result())
