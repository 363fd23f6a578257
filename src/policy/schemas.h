/* The shape of a network policy. The parser enforces it, and the API's document shows it. */
#pragma once

#include "schema/schema.h"

extern const struct schema network_policy_schema;
extern const struct schema profile_schema;   /* one of the operator's */
extern const struct schema selectors_schema; /* a list of them */

#define SELECTOR_PORTS_MAX 64
#define SELECTOR_PATHS_MAX 256
#define RULE_METHODS_MAX 32

extern const struct schema read_only_schema;
