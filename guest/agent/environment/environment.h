/* The variables that the whole sandbox shares, and those that a command starts with. */
#pragma once

#include <pwd.h>

#include "base/bytes.h"
#include "base/text.h"

/* Takes the shared variables from an AGENT_REFRESH or an AGENT_SPAWN, if it has any, and publishes
 * what has changed. */
void environment_update(struct bytes request);

/* As environment_update, unless the daemon has given variables already. */
void environment_update_if_unset(struct bytes fields);

/* An init takes a while to accept new variables, so the next command's process hands them over
 * before it begins. The agent calls the second function once it has forked that process. */
void environment_tell_init(void);
void environment_note_init_told(void);

/* Replaces the environment of the calling process, which must keep `variables`. */
void environment_enter(const struct passwd *user, const struct strings *variables);
