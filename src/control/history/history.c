#include "control/history/history.h"

#include "base/clock.h"
#include "store/tables/history/events.h"
#include "store/tables/history/histories.h"

const char *const event_type_names[EVENT_TYPE_COUNT + 1] = {
	[EVENT_SANDBOX_CREATED] = "sandbox.created",
	[EVENT_SANDBOX_RUNNING] = "sandbox.running",
	[EVENT_SANDBOX_PAUSED] = "sandbox.paused",
	[EVENT_SANDBOX_SUSPENDED] = "sandbox.suspended",
	[EVENT_SANDBOX_STOPPED] = "sandbox.stopped",
	[EVENT_SANDBOX_FAILED] = "sandbox.failed",
	[EVENT_SANDBOX_DELETED] = "sandbox.deleted",
	[EVENT_SANDBOX_UPDATED] = "sandbox.updated",
	[EVENT_SANDBOX_FORKED] = "sandbox.forked",
	[EVENT_SANDBOX_ROLLED_BACK] = "sandbox.rolled_back",
	[EVENT_POLICY_CHANGED] = "policy.changed",
	[EVENT_SNAPSHOT_CREATED] = "snapshot.created",
	[EVENT_OPERATION_FAILED] = "operation.failed",
	[EVENT_COMMAND_ENDED] = "command.ended",
	[EVENT_APPROVAL_REQUESTED] = "approval.requested",
	[EVENT_APPROVAL_ANSWERED] = "approval.answered",
};

struct step step_new(const char *sandbox_id, enum step_kind kind, enum step_outcome outcome,
		     const char *key_id, json_t *details)
{
	struct step step = { .kind = kind, .outcome = outcome, .created_at = wall_ms() };
	step.details = details ?: json_object();
	step.ended_at = outcome == STEP_RUNNING ? 0 : step.created_at;
	text_copy(step.sandbox_id, sandbox_id);
	text_copy(step.key_id, key_id ?: "");
	return step;
}

int history_add(struct db *db, struct step *step, struct error *err)
{
	if (history_next_step(db, step->sandbox_id, &step->number, err) < 0)
		return -1;
	return step->number ? step_put(db, step, err) : 0;
}

int history_announce(struct db *db, const struct step *step, enum event_type type, json_t *data,
		     struct error *err)
{
	json_auto_t *owned_data = data;
	if (!step->number)
		return 0;
	return event_add(db, step, event_type_names[type], owned_data, err);
}
