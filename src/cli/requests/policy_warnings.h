/* Warnings about network policies that are valid, but leave a secret without effect. */
#pragma once

#include "base/json.h"

void warn_of_unreachable_secrets(json_t *policy);
void warn_of_dropped_secrets(const json_t *old_policy, const json_t *new_policy);
