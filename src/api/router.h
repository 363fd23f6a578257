/* Matches a request against the rows of a route table. Each API keeps a table of its own, offers
 * the rows in order, and words its own refusal when none matches.
 *
 * A pattern is literal text with these variable parts:
 *   {}      a name, which ends at a slash or at the colon of an action such as ":pause"
 *   {sbx_}  a name that is an id with this prefix; {_} takes any prefix
 *   {*}     a whole segment, colons included, which is percent-decoded
 *   {+}     all the rest of the path, not empty, which is percent-decoded
 *   *       all the rest of the path, which is not kept */
#pragma once

#include "base/bytes.h"

#define ROUTE_PARAMS_MAX 2

/* Why no row has matched, from the farthest miss to the closest. */
enum route_miss { MISS_NO_ROUTE, MISS_UNKNOWN_ACTION, MISS_MALFORMED_ID, MISS_WRONG_METHOD };

struct router {
	const char *method, *path; /* of the request; the caller sets these */
	struct buffer params[ROUTE_PARAMS_MAX];
	enum route_miss miss;
	struct buffer allowed; /* the path's methods, as the field Allow lists them */
};

/* Tells whether the request is for this row. The method "*" stands for any. */
bool router_match(struct router *router, const char *method, const char *pattern);
/* A variable part of the row that has matched, or "". */
const char *router_param(const struct router *router, size_t index);
void router_clear(struct router *router);

/* Adds the pattern with each variable part written as "{}", as logs and metrics show it. */
void route_pattern_label(const char *pattern, struct buffer *label);
