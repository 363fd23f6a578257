/* Adds to a sandbox's history. Each function needs a transaction, so that a step is stored together
 * with the change that it tells of. For a sandbox without a history they do nothing. */
#pragma once

#include "store/tables/history/steps.h"

enum event_type {
	EVENT_SANDBOX_CREATED,
	EVENT_SANDBOX_RUNNING,
	EVENT_SANDBOX_PAUSED,
	EVENT_SANDBOX_SUSPENDED,
	EVENT_SANDBOX_STOPPED,
	EVENT_SANDBOX_FAILED,
	EVENT_SANDBOX_DELETED,
	EVENT_SANDBOX_UPDATED,
	EVENT_SANDBOX_FORKED,
	EVENT_SANDBOX_ROLLED_BACK,
	EVENT_POLICY_CHANGED,
	EVENT_SNAPSHOT_CREATED,
	EVENT_OPERATION_FAILED,
	EVENT_COMMAND_ENDED,
	EVENT_APPROVAL_REQUESTED,
	EVENT_APPROVAL_ANSWERED,
	EVENT_TYPE_COUNT,
};
extern const char *const event_type_names[];

/* Takes `details`. `key_id` is NULL or "" if no key has asked for the step. */
struct step step_new(const char *sandbox_id, enum step_kind kind, enum step_outcome outcome,
		     const char *key_id, json_t *details);

/* Gives the step its number, which stays 0 without a history. */
int history_add(struct db *db, struct step *step, struct error *err);

/* Adds an event about a step that has been added. Takes `data`, which webhooks carry to others, so
 * it has no command's arguments and no output. */
int history_announce(struct db *db, const struct step *step, enum event_type type, json_t *data,
		     struct error *err);
