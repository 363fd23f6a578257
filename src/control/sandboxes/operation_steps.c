#include "control/sandboxes/operation_steps.h"

#include "base/clock.h"
#include "control/egress/policies.h"
#include "control/sandboxes/lifecycle.h"
#include "store/tables/history/histories.h"

#define MEMBER_BYTES_MAX KIB(32)

struct ended {
	const struct sandbox *sandbox;
	const struct operation *operation;
	json_t *arguments;
};

static bool has_failed(const struct operation *operation)
{
	return operation->error_code[0] && operation->verb != VERB_MONITOR;
}

static bool has_moved(const struct operation *operation)
{
	return !text_equal(operation->first_state, operation->final_state);
}

static bool is_worth_telling(const struct operation *operation)
{
	if (has_failed(operation) || has_moved(operation))
		return true;
	if (operation->verb == VERB_SNAPSHOT)
		return !operation->automatic;
	return !verb_has_goal(operation->verb);
}

static enum step_kind kind_of(const struct ended *ended)
{
	switch (ended->operation->verb) {
	case VERB_UPDATE:
	case VERB_RESIZE:
		return json_object_get(ended->arguments, "network_policy") ? STEP_POLICY
									   : STEP_SETTINGS;
	case VERB_ENABLE_SNAPSHOTS:
	case VERB_DISABLE_SNAPSHOTS:
	case VERB_MOUNT:
	case VERB_UNMOUNT:
		return STEP_SETTINGS;
	case VERB_SNAPSHOT:
	case VERB_CHECKPOINT:
	case VERB_FORK:
		return STEP_SNAPSHOT;
	case VERB_ROLLBACK:
		return json_object_get(ended->arguments, "to_step") ? STEP_REWIND : STEP_STATE;
	default:
		return STEP_STATE;
	}
}

/* Takes `value`, which may be NULL. */
static void set_unless_long(json_t *details, const char *key, json_t *value)
{
	json_auto_t *owned_value = value;
	if (!value)
		return;
	if (json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) <= MEMBER_BYTES_MAX)
		json_object_set(details, key, value);
	else
		json_object_set_new(details, "is_cut", json_true());
}

static void copy_argument(const struct ended *ended, const char *name, const char *key,
			  json_t *details)
{
	set_unless_long(details, key, json_incref(json_object_get(ended->arguments, name)));
}

static void describe_arguments(const struct ended *ended, json_t *details)
{
	static const char *const as_they_are[] = { "metadata", "resources", "to_step", "undo_step",
						   "at_step" };
	FOREACH(name, as_they_are)
		copy_argument(ended, *name, *name, details);
	copy_argument(ended, "idle_policy", "auto_lifecycle", details);
	copy_argument(ended, "children", "sandbox_ids", details);
	copy_argument(ended, "mount", "path", details);
	const json_t *policy = json_object_get(ended->arguments, "network_policy");
	if (policy)
		set_unless_long(details, "network_policy", policies_with_defaults(policy));
}

static void describe_create(const struct sandbox *sandbox, json_t *details)
{
	json_object_set_new(details, "template", json_text(sandbox->template));
	if (sandbox->parent_id[0])
		json_object_set_new(details, "parent_id", json_string(sandbox->parent_id));
	set_unless_long(details, "variables", json_keys_of(sandbox->env));
	set_unless_long(details, "network_policy", policies_with_defaults(sandbox->network_policy));
}

/* What both the step and its event say. */
static json_t *summary_of(const struct ended *ended, enum step_kind kind)
{
	const struct operation *operation = ended->operation;
	const struct sandbox *sandbox = ended->sandbox;
	bool has_snapshot = operation->verb == VERB_SNAPSHOT || operation->verb == VERB_ROLLBACK;
	bool has_reason = sandbox->reason_code[0] && has_moved(operation);
	// clang-format off
	return json_pack("{ss ss ss ss* ss* so*}",
		"action", kind == STEP_REWIND ? "rewind" : verb_names[operation->verb],
		"operation_id", operation->id,
		"state", operation->final_state,
		"snapshot_id", has_snapshot ? operation->snapshot_id : NULL,
		"reason_code", has_reason ? sandbox->reason_code : NULL,
		"reason", has_reason ? json_text(sandbox->reason) : NULL);
	// clang-format on
}

static enum event_type event_of_state(const char *state)
{
	static const struct {
		enum sandbox_state state;
		enum event_type type;
	} events[] = {
		{ SANDBOX_RUNNING, EVENT_SANDBOX_RUNNING },
		{ SANDBOX_PAUSED, EVENT_SANDBOX_PAUSED },
		{ SANDBOX_SUSPENDED, EVENT_SANDBOX_SUSPENDED },
		{ SANDBOX_STOPPED, EVENT_SANDBOX_STOPPED },
		{ SANDBOX_FAILED, EVENT_SANDBOX_FAILED },
		{ SANDBOX_DELETED, EVENT_SANDBOX_DELETED },
	};
	FOREACH(each, events)
		if (text_equal(state, sandbox_state_names[each->state]))
			return each->type;
	return EVENT_SANDBOX_UPDATED;
}

static enum event_type event_of(const struct operation *operation, enum step_kind kind)
{
	if (has_failed(operation))
		return EVENT_OPERATION_FAILED;
	if (operation->verb == VERB_CREATE)
		return EVENT_SANDBOX_CREATED;
	if (operation->verb == VERB_FORK)
		return EVENT_SANDBOX_FORKED;
	if (operation->verb == VERB_ROLLBACK)
		return EVENT_SANDBOX_ROLLED_BACK;
	if (kind == STEP_STATE)
		return event_of_state(operation->final_state);
	if (kind == STEP_SNAPSHOT)
		return EVENT_SNAPSHOT_CREATED;
	return kind == STEP_POLICY ? EVENT_POLICY_CHANGED : EVENT_SANDBOX_UPDATED;
}

/* Whoever waits for a state hears of it, by whatever operation it was reached. */
static int announce(struct db *db, const struct operation *operation, const struct step *step,
		    json_t *summary, struct error *err)
{
	if (has_failed(operation))
		json_object_set_new(summary, "error", json_text(operation->error_message));
	enum event_type own = event_of(operation, step->kind);
	if (history_announce(db, step, own, json_incref(summary), err) < 0)
		return -1;
	enum event_type of_state = event_of_state(operation->final_state);
	if (!has_moved(operation) || own == of_state || own == EVENT_SANDBOX_CREATED)
		return 0;
	return history_announce(db, step, of_state, json_incref(summary), err);
}

static int close_what_has_ended(struct db *db, const struct sandbox *sandbox, struct error *err)
{
	enum sandbox_state state = sandbox->state;
	if (state != SANDBOX_STOPPED && state != SANDBOX_FAILED && state != SANDBOX_DELETED)
		return 0;
	if (step_interrupt_processes(db, sandbox->id, err) < 0)
		return -1;
	if (state != SANDBOX_DELETED)
		return 0;
	if (step_interrupt_others(db, sandbox->id, err) < 0)
		return -1;
	return history_mark_deleted(db, sandbox->id, wall_ms(), err);
}

int operation_note(struct db *db, const struct sandbox *sandbox, const struct operation *operation,
		   struct step *step, struct error *err)
{
	if (sandbox->kind != SANDBOX_OF_USER || !is_worth_telling(operation))
		return 0;
	if (close_what_has_ended(db, sandbox, err) < 0)
		return -1;
	json_auto_t *arguments = operation_arguments(db, operation->id, err);
	if (!arguments)
		return -1;
	const struct ended ended = { sandbox, operation, arguments };
	enum step_kind kind = kind_of(&ended);
	json_auto_t *summary = summary_of(&ended, kind);
	*step = step_new(sandbox->id, kind, has_failed(operation) ? STEP_FAILED : STEP_SUCCEEDED,
			 operation->key_id, json_copy(summary));
	step->created_at = operation->started_at ?: step->created_at;
	if (has_failed(operation))
		text_copy(step->failure, operation->error_message);
	describe_arguments(&ended, step->details);
	if (operation->verb == VERB_CREATE)
		describe_create(sandbox, step->details);
	if (history_add(db, step, err) < 0)
		return -1;
	return announce(db, operation, step, summary, err);
}
