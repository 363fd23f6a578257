/* What happens to a sandbox as time passes: idle policies, leases, periodic snapshots, and the end
 * of a pause for lack of room. */
#include "base/log.h"
#include "control/idle_policy.h"
#include "control/leases.h"
#include "control/lifecycle.h"
#include "control/membership.h"
#include "control/queue.h"
#include "control/reasons.h"
#include "control/runner.h"
#include "control/snapshots.h"
#include "store/activity.h"
#include "store/sessions.h"

#define TICK 200
#define CLUSTER_TICK SECONDS(1)
#define RETRY_FAILED_AFTER MINUTES(1)
#define ROOM_SOUGHT_EVERY SECONDS(1)

static const enum verb idle_verbs[] = {
	[IDLE_PAUSE] = VERB_PAUSE,
	[IDLE_SUSPEND] = VERB_SUSPEND,
	[IDLE_STOP] = VERB_STOP,
	[IDLE_DELETE] = VERB_DELETE,
};

/* Freezing a guest that is too busy to answer loses nothing. Ending it would. */
static int64_t last_command_if_silent(struct db *db, const char *sandbox_id, enum verb verb)
{
	int64_t open = 0;
	struct error err;
	if (verb == VERB_PAUSE || verb == VERB_SUSPEND)
		return 0;
	return session_count_open(db, sandbox_id, &open, &err) < 0 || open ? wall_ms() : 0;
}

/* It is 0 for a process that no session accounts for. */
static int64_t busy_until(struct control *control, const char *sandbox_id,
			  const struct process_status *status)
{
	scoped(session) session = { 0 };
	struct error err;
	bool is_found = session_find(control->db, sandbox_id, status->id, &session, &err) == 0;
	if (!is_found && err.kind == ERR_NOT_FOUND)
		return 0;
	if (status->outcome != OUTCOME_RUNNING)
		return lesser(status->ended_ms, wall_ms());
	bool is_idle_shell = is_found && session.columns && status->idle_since_ms;
	if (is_idle_shell && !attachment_exists(control, &session))
		return lesser(status->idle_since_ms, wall_ms());
	return wall_ms();
}

int64_t upkeep_last_command(struct control *control, const char *sandbox_id, enum verb verb)
{
	scoped(process_list) list = { 0 };
	struct error err;
	int64_t latest = 0;
	if (control->node->ops->processes(control->node, (struct process_ref){ sandbox_id, NULL },
					  &list, &err) < 0)
		return last_command_if_silent(control->db, sandbox_id, verb);
	for (const struct process_status *status = list.items; status < list.items + list.count;
	     status++) {
		if (status->outcome == OUTCOME_RUNNING || status->ended_ms > latest)
			latest = greater(latest, busy_until(control, sandbox_id, status));
	}
	return latest;
}

struct decision {
	bool acts;
	enum verb verb;
	enum reason reason;
	int64_t look_again, noted_due;
};

static void follow_policies(const struct sandbox *sandbox, const struct idle_policy *policy,
			    const struct activity *activity, const struct lease *lease,
			    struct decision *decision)
{
	int64_t now = wall_ms();
	enum idle_action action = idle_policy_action(
		policy, activity->accessed_at, activity->commanded_at, now, &decision->look_again);
	int64_t lease_ends = lease_due(lease, sandbox, &decision->verb);
	if (lease_ends <= now) {
		decision->reason = REASON_TIMEOUT;
	} else {
		decision->look_again = lesser(decision->look_again, lease_ends);
		decision->verb = idle_verbs[action];
		decision->reason = action == IDLE_NONE ? REASON_NONE : REASON_IDLE;
	}
	decision->acts =
		decision->reason != REASON_NONE && transition_for(decision->verb, sandbox->state);
}

/* It stands still through no choice of its own, so no policy may take it for idle. */
static void await_room(struct control *control, struct decision *decision)
{
	struct node_info node;
	control_describe_node(control, &node);
	decision->acts = node.disk_has_recovered;
	decision->verb = VERB_RESUME;
	decision->look_again = wall_ms() + ROOM_SOUGHT_EVERY;
}

static int decide(struct control *control, const struct sandbox *sandbox, struct decision *decision,
		  struct error *err)
{
	struct db *db = control->db;
	struct idle_policy policy;
	struct activity activity = { 0 };
	struct operation last = { 0 };
	scoped(lease) lease = { 0 };
	int64_t now = wall_ms();
	if (idle_policy_parse(sandbox->idle_policy, &policy, err) < 0 ||
	    lease_find(db, sandbox->id, &lease, err) < 0 ||
	    activity_find(db, sandbox->id, &activity, err) < 0 ||
	    (operation_find_last(db, sandbox->id, &last, err) < 0 && err->kind != ERR_NOT_FOUND))
		return -1;

	*decision = (struct decision){ .noted_due = activity.due_at };
	if (sandbox_awaits_room(sandbox))
		await_room(control, decision);
	else
		follow_policies(sandbox, &policy, &activity, &lease, decision);
	if (decision->acts && last.verb == decision->verb && last.error_code[0] &&
	    now < last.completed_at + RETRY_FAILED_AFTER) {
		decision->acts = false;
		decision->look_again =
			lesser(decision->look_again, last.completed_at + RETRY_FAILED_AFTER);
	}

	const json_t *schedule = sandbox->snapshot_schedule;
	int64_t taken_at;
	if (decision->acts || sandbox->state != SANDBOX_RUNNING || !json_object_size(schedule))
		return 0;
	if (snapshot_last_periodic(db, sandbox->id, &taken_at, err) < 0)
		return -1;
	int64_t due = greater(taken_at, json_get_int(schedule, "since")) +
		      json_get_int(schedule, "interval_ms");
	decision->acts = due <= now;
	decision->verb = VERB_SNAPSHOT;
	decision->reason = REASON_NONE;
	decision->look_again = lesser(decision->look_again, due);
	return 0;
}

static int act(struct db *db, const struct sandbox *sandbox, const struct decision *decision,
	       struct error *err)
{
	struct operation operation = operation_new(sandbox, decision->verb);
	operation.automatic = true;
	if (decision->verb != VERB_SNAPSHOT) {
		json_auto_t *arguments = reason_as_arguments(decision->reason);
		return queue_add(db, &operation, arguments, err);
	}
	struct snapshot_request request = { .tier = TIER_PERIODIC,
					    .with_memory = json_get_bool(sandbox->snapshot_schedule,
									 "with_memory") };
	return snapshot_queue(db, sandbox, &request, &operation, NULL, err);
}

int upkeep_tend(struct runner *runner, const struct sandbox *sandbox, struct error *err)
{
	struct control *control = runner->control;
	struct db *db = control->db;
	struct decision decision;
	if (decide(control, sandbox, &decision, err) < 0)
		return -1;
	/* A look that comes too early only finds that the deadline has moved. */
	if (!decision.acts && decision.noted_due <= decision.look_again &&
	    decision.noted_due > wall_ms())
		return 0;

	bool seems_idle = decision.acts && decision.reason == REASON_IDLE &&
			  sandbox->state == SANDBOX_RUNNING;
	int64_t busy_at = seems_idle ? upkeep_last_command(control, sandbox->id, decision.verb) : 0;
	scoped(transaction) transaction = { 0 };
	scoped(records) queue = { 0 };
	if (transaction_begin_about(&transaction, db, LAZY, sandbox->id, err) < 0 ||
	    activity_note(db, sandbox->id,
			  seems_idle && sandbox_has_visits(control, sandbox->id) ? wall_ms()
										 : busy_at,
			  busy_at, err) < 0 ||
	    decide(control, sandbox, &decision, err) < 0 ||
	    activity_set_due(db, sandbox->id, decision.look_again, err) < 0 ||
	    operation_list_unfinished(db, sandbox->id, &queue, err) < 0)
		return -1;
	/* With more in the queue, we come by here again when that has run. */
	if (!queue.count && decision.acts) {
		if (act(db, sandbox, &decision, err) < 0)
			return -1;
		runner->kicked = true;
	}
	return transaction_commit(&transaction, err);
}

static void watch_clock(void *arg)
{
	struct control *control = arg;
	while (fiber_sleep(control->cluster ? CLUSTER_TICK : TICK) && !control->draining) {
		scoped(strings) due = { 0 };
		struct error err;
		if (activity_list_due(control->db, control_member_id(control), wall_ms(), &due,
				      &err) < 0 &&
		    err.kind != ERR_UNAVAILABLE)
			log_error("look for idle sandboxes: %s", err.text);
		for (size_t i = 0; i < due.count; i++)
			runner_kick(control, due.items[i]);
	}
}

int upkeep_start(struct control *control, struct error *err)
{
	return control_is(control, ROLE_API) ? 0 : fiber_spawn(watch_clock, control, err);
}
