/* Makes the narrowest policy that covers what a sandbox's audit log shows it to have done. No I/O.
 */
#pragma once

#include "base/json.h"

/* `records` are those of what was allowed. `current` is the sandbox's policy, or NULL if the
 * sandbox is gone. Each of `warnings` says how the result may differ from what is needed. */
json_t *policy_suggest(const json_t *records, json_t *current, struct strings *warnings);
