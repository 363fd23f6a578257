#include "control/sandboxes/idle/timers.h"

#include "base/fiber.h"
#include "base/log.h"

#include "control/sandboxes/idle/expiry.h"
#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/queue.h"
#include "control/sandboxes/reasons.h"
#include "control/sandboxes/snapshots.h"

#define RETRY_FAILED_AFTER MINUTES(1)
#define ROOM_SOUGHT_EVERY SECONDS(1)

struct decision {
	bool acts;
	enum verb verb;
	enum reason reason;
	int64_t look_again;
	int64_t recorded_due; /* the time of the next look, as the database has it */
};

static void follow_expiry(const struct sandbox *sandbox, const struct idle_policy *policy,
			  const struct expiry *expiry, struct decision *decision)
{
	struct due due = expiry_due(expiry, policy, sandbox, wall_ms());
	decision->verb = due.verb;
	decision->reason = due.reason;
	decision->look_again = due.next_at;
	decision->acts = due.reason != REASON_NONE && transition_for(due.verb, sandbox->state);
}

/* A sandbox that is paused for lack of room did not choose that, so no policy takes it for idle. */
static void await_room(struct node *node, struct decision *decision)
{
	struct node_info info;
	node->ops->describe(node, &info);
	decision->acts = info.disk_has_recovered;
	decision->verb = VERB_RESUME;
	decision->look_again = wall_ms() + ROOM_SOUGHT_EVERY;
}

static void hold_back_after_failure(const struct operation *last, struct decision *decision)
{
	int64_t retry_at = last->completed_at + RETRY_FAILED_AFTER;
	if (last->verb != decision->verb || !last->error_code[0] || wall_ms() >= retry_at)
		return;
	decision->acts = false;
	decision->look_again = lesser(decision->look_again, retry_at);
}

static int follow_schedule(struct db *db, const struct sandbox *sandbox, struct decision *decision,
			   struct error *err)
{
	const json_t *schedule = sandbox->snapshot_schedule;
	if (sandbox->state != SANDBOX_RUNNING || !json_object_size(schedule))
		return 0;
	int64_t taken_at;
	if (snapshot_last_periodic(db, sandbox->id, &taken_at, err) < 0)
		return -1;
	int64_t since = greater(taken_at, json_get_int(schedule, "since"));
	int64_t due = since + json_get_int(schedule, "interval_ms");
	decision->acts = due <= wall_ms();
	decision->verb = VERB_SNAPSHOT;
	decision->reason = REASON_NONE;
	decision->look_again = lesser(decision->look_again, due);
	return 0;
}

static int decide(struct timers *timers, const struct sandbox *sandbox, struct decision *decision,
		  struct error *err)
{
	struct db *db = timers->db;
	struct idle_policy policy;

	struct expiry expiry = { 0 };
	if (idle_policy_parse(sandbox->idle_policy, &policy, err) < 0 ||

	    expiry_find(db, sandbox->id, &expiry, err) < 0)
		return -1;
	struct operation last = { 0 };
	if (operation_find_last(db, sandbox->id, &last, err) < 0 && err->kind != ERR_NOT_FOUND)
		return -1;

	*decision = (struct decision){ .recorded_due = expiry.due_at };
	if (sandbox_awaits_room(sandbox))
		await_room(timers->node, decision);
	else
		follow_expiry(sandbox, &policy, &expiry, decision);
	if (decision->acts)
		hold_back_after_failure(&last, decision);
	if (decision->acts)
		return 0;
	return follow_schedule(db, sandbox, decision, err);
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
	struct snapshot_request request = {
		.tier = TIER_PERIODIC,
		.with_memory = json_get_bool(sandbox->snapshot_schedule, "with_memory"),
	};
	return snapshot_queue(db, sandbox, &request, &operation, NULL, err);
}

/* A look that comes too early only finds that the deadline has moved, so it may stay recorded. */
static bool needs_a_commit(const struct decision *decision)
{
	return decision->acts || decision->recorded_due > decision->look_again ||
	       decision->recorded_due <= wall_ms();
}

int timers_run(struct timers *timers, struct runner *runner, const struct sandbox *sandbox,
	       struct error *err)
{
	struct db *db = timers->db;
	struct decision decision;
	if (decide(timers, sandbox, &decision, err) < 0)
		return -1;
	timers->next_due =
		lesser(timers->next_due, lesser(decision.recorded_due, decision.look_again));
	if (!needs_a_commit(&decision))
		return 0;

	/* The records do not show a command that still runs, or a connection that is still open. */
	bool seems_idle = decision.acts && decision.reason == REASON_IDLE &&
			  sandbox->state == SANDBOX_RUNNING;
	int64_t commanded_at = 0;
	if (seems_idle)
		commanded_at = idleness_last_command(timers->idleness, sandbox->id, decision.verb);
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, sandbox->id, err) < 0)
		return -1;
	int64_t accessed_at = commanded_at;
	if (seems_idle && idleness_is_connected(timers->idleness, sandbox->id))
		accessed_at = wall_ms();

	scoped(records) queue = { 0 };
	if (expiry_note_use(db, sandbox->id, accessed_at, commanded_at, err) < 0 ||
	    decide(timers, sandbox, &decision, err) < 0 ||
	    expiry_set_due(db, sandbox->id, decision.look_again, err) < 0 ||
	    operation_list_unfinished(db, sandbox->id, &queue, err) < 0)
		return -1;
	/* If the queue has grown meanwhile, the runner comes back here once that has run. */
	if (!queue.count && decision.acts) {
		if (act(db, sandbox, &decision, err) < 0)
			return -1;
		runner->kicked = true;
	}
	if (transaction_commit(&transaction, err) < 0)
		return -1;
	timers->next_due = lesser(timers->next_due, decision.look_again);
	return 0;
}

static int list_due(struct timers *timers, struct strings *due, struct error *err)
{
	if (!timers->poll_ms)
		return expiry_list_due(timers->db, timers->node_id, wall_ms(), due, err);
	if (wall_ms() < timers->next_due && now_ms() < timers->next_poll)
		return 0;
	timers->next_due = NEVER; /* a runner may lower it during the query */
	int64_t earliest;
	if (expiry_find_earliest(timers->db, timers->node_id, &earliest, err) < 0) {
		timers->next_due = 0;
		return -1;
	}
	timers->next_due = lesser(timers->next_due, earliest);
	timers->next_poll = deadline_in(timers->poll_ms);
	if (wall_ms() < earliest)
		return 0;
	return expiry_list_due(timers->db, timers->node_id, wall_ms(), due, err);
}

static void tick_forever(void *arg)
{
	struct timers *timers = arg;
	while (fiber_sleep(timers->tick_ms) && !runners_are_draining(timers->runners)) {
		scoped(strings) due = { 0 };
		struct error err;
		if (list_due(timers, &due, &err) < 0 && err.kind != ERR_UNAVAILABLE)
			log_error("look for idle sandboxes: %s", err.text);
		for (size_t i = 0; i < due.count; i++)
			runners_kick(timers->runners, due.items[i]);
	}
}

int timers_start(struct timers *timers, struct error *err)
{
	return fiber_spawn(tick_forever, timers, err);
}
