/* The paths of requests, as origins may read them. A `target` is a path with an optional query. */
#pragma once

#include "base/macros.h"

#define PATH_PREFIX_MAX 2048

/* Whether every server would split it into the same segments, and climb out of none. */
bool path_is_plain(const char *target);
bool path_prefix_is_valid(const char *prefix);

/* Both compare whole segments of a plain path. The first is for granting, and compares bytes. The
 * second is for denying, and is true if any server may read the path as being under the prefix. */
bool path_is_under(const char *target, const char *prefix);
bool path_may_be_under(const char *target, const char *prefix);

/* Calls `fits` for each parameter of the query, until that returns true. It gets the decoded value,
 * and the letters of the decoded name in lower case, because servers disagree on the rest. */
typedef bool parameter_test(const char *letters, const char *value);
bool query_has_parameter(const char *target, parameter_test *fits);
