/* Percent-encoding and query strings (RFC 3986). */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Decodes the first parameter of that name into `value`. */
enum query_result { QUERY_FAILED = -1, QUERY_ABSENT, QUERY_FOUND };
enum query_result query_get(const char *query, const char *name, struct buffer *value,
			    struct error *err);
/* Leaves `value` alone if the parameter is absent or empty. */
int query_get_bool(const char *query, const char *name, bool *value, struct error *err);

bool url_decode(struct bytes text, struct buffer *out); /* refuses %00 */
void url_encode(const char *text, struct buffer *out);

struct query_pair {
	struct bytes name, value; /* still encoded */
};
bool query_next(const char **rest, struct query_pair *pair);
bool query_decode(struct bytes text, struct buffer *out);

/* Refuses a parameter that is repeated or not among `known`, a list such as "limit, metadata.*"
 * or NULL for none. An ignored filter would make a list longer than its caller believes. */
int query_check_names(const char *query, const char *known, struct error *err);
