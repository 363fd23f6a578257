#include "control/egress/approval_steps.h"

#include "control/history/history.h"

static const char *const action_names[] = {
	[APPROVAL_ASKED] = "ask",
	[APPROVAL_APPROVED] = "approve",
	[APPROVAL_APPROVED_ONCE] = "approve_once",
	[APPROVAL_REFUSED] = "reject",
};

int approval_note(struct db *db, const struct approval *approval, enum approval_action action,
		  const char *key_id, struct error *err)
{
	bool is_request = approval->method[0];
	// clang-format off
	json_t *details = json_pack("{ss ss ss sI ss* ss*}",
		"action", action_names[action],
		"approval_id", approval->id,
		"host", approval->host,
		"port", (json_int_t)approval->port,
		"method", is_request ? approval->method : NULL,
		"path", is_request ? approval->path : NULL);
	// clang-format on
	scoped(step) step =
		step_new(approval->sandbox_id, STEP_APPROVAL, STEP_SUCCEEDED, key_id, details);
	if (history_add(db, &step, err) < 0)
		return -1;
	enum event_type type =
		action == APPROVAL_ASKED ? EVENT_APPROVAL_REQUESTED : EVENT_APPROVAL_ANSWERED;
	return history_announce(db, &step, type, json_incref(details), err);
}
