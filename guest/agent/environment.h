/* The variables that the whole sandbox shares, and those that a command starts with. */
#pragma once

#include <pwd.h>

#include "base/bytes.h"
#include "base/text.h"

/* Takes the shared variables from an AGENT_REFRESH or an AGENT_SPAWN, if it has any, and publishes
 * what has changed. */
void environment_update(struct bytes request);

/* Replaces the environment of the calling process, which must keep `variables`. */
void environment_enter(const struct passwd *user, const struct strings *variables);
