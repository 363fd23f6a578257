#include "control/common/error_codes.h"

const char *error_code(enum error_kind kind)
{
	static const char *const codes[ERR_KIND_COUNT] = {
		[ERR_INTERNAL] = "internal",
		[ERR_INVALID] = "invalid_request",
		[ERR_WRONG_SHAPE] = "invalid_request",
		[ERR_WRONG_MEDIA] = "invalid_request",
		[ERR_WRONG_METHOD] = "invalid_request",
		[ERR_TOO_LARGE] = "invalid_request",
		[ERR_STALLED] = "invalid_request",
		[ERR_UNAUTHORIZED] = "unauthorized",
		[ERR_FORBIDDEN] = "forbidden",
		[ERR_NOT_FOUND] = "not_found",
		[ERR_CONFLICT] = "conflict",
		[ERR_BUSY] = "conflict",
		[ERR_KEY_REUSED] = "idempotency_conflict",
		[ERR_PRECONDITION] = "failed_precondition",
		[ERR_RATE_LIMITED] = "rate_limited",
		[ERR_CAPACITY] = "capacity_unavailable",
		[ERR_UNAVAILABLE] = "service_unavailable",
		[ERR_TIMEOUT] = "service_unavailable",
		[ERR_UPSTREAM] = "upstream_error",
		[ERR_OUT_OF_RANGE] = "invalid_request",
	};
	return codes[kind];
}

enum error_kind operation_failure_kind(const struct operation *operation, enum error_kind otherwise)
{
	static const enum error_kind temporary[] = { ERR_CAPACITY, ERR_UNAVAILABLE,
						     ERR_RATE_LIMITED };
	FOREACH(kind, temporary)
		if (text_equal(operation->error_code, error_code(*kind)))
			return *kind;
	return otherwise;
}
