/* SPACE's auto_lifecycle: what becomes of a sandbox that is not used, and what wakes it. No I/O. */
#pragma once

#include "schema/schema.h"

enum idle_action { IDLE_NONE, IDLE_PAUSE, IDLE_SUSPEND, IDLE_STOP, IDLE_DELETE };
extern const char *const idle_action_names[];

enum idle_clock { ACCESS_IDLE, COMMAND_IDLE, GUEST_ACTIVITY, IDLE_CLOCK_COUNT };

#define IDLE_STAGES_MAX 100

struct idle_policy {
	bool wakes_on_access, wakes_on_command;
	struct idle_stage {
		enum idle_clock clock;
		int64_t after_ms;
		enum idle_action action;
	} stages[IDLE_STAGES_MAX];
	size_t stage_count;
};

extern const struct schema idle_policy_schema;

int idle_policy_parse(const json_t *json, struct idle_policy *policy, struct error *err);

/* The caller owns these. */
json_t *idle_policy_default(void);
json_t *idle_policy_of_timeout(const char *timeout, const char *action,
			       struct error *err); /* NULL suspends */

/* Its stage, if it is no more than a timeout; else NULL. */
const struct idle_stage *idle_policy_timeout(const struct idle_policy *policy);
