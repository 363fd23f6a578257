#include "control/room.h"

#include <errno.h>

#include "base/log.h"
#include "control/idle_policy.h"
#include "control/membership.h"
#include "control/news.h"
#include "control/queue.h"
#include "store/activity.h"

#define IDLE_ENOUGH MINUTES(1)
#define TIMEOUT SECONDS(30)

/* Its policy would suspend it anyway, and wakes it again when it is wanted. */
static bool allows_it(const struct sandbox *sandbox)
{
	struct idle_policy policy;
	bool suspends = false;
	if (idle_policy_parse(sandbox->idle_policy, &policy, &(struct error){ 0 }) < 0)
		return false;
	for (size_t i = 0; i < policy.stage_count; i++)
		suspends = suspends || policy.stages[i].action == IDLE_SUSPEND;
	return suspends && (policy.wakes_on_access || policy.wakes_on_command);
}

static bool is_unused(struct control *control, const char *sandbox_id)
{
	scoped(sandbox) sandbox = { 0 };
	struct activity activity = { 0 };
	struct error err;
	int64_t since = wall_ms() - IDLE_ENOUGH;
	if (sandbox_find(control->db, sandbox_id, &sandbox, &err) < 0 || !allows_it(&sandbox))
		return false;
	if (sandbox_awaits_room(&sandbox))
		return false;
	if (sandbox.state != SANDBOX_PAUSED &&
	    (sandbox.state != SANDBOX_RUNNING ||
	     upkeep_last_command(control, sandbox_id, VERB_STOP) > since))
		return false;
	return activity_find(control->db, sandbox_id, &activity, &err) == 0 &&
	       activity.accessed_at <= since && !runner_is_busy(control, sandbox_id) &&
	       !sandbox_has_visits(control, sandbox_id);
}

static void suspend(struct control *control, const char *sandbox_id, int64_t deadline)
{
	struct operation operation;
	struct error err;
	if (queue_for_reason(control, sandbox_id, VERB_SUSPEND, REASON_LOW_MEMORY, &operation,
			     &err) < 0)
		return;
	log_info("%s: suspending it, because it is idle and memory is short", sandbox_id);
	for (struct news_mark mark;
	     mark = news_mark(sandbox_id),
	     operation_find(control->db, operation.id, &operation, &err) == 0 &&
		     !operation.completed_at && news_await(control, mark, deadline);)
		continue;
}

bool room_make(struct control *control, const struct resources *size, const struct error *refusal)
{
	struct node *node = control->node;
	const struct vm_size wanted = size_of(size);
	scoped(strings) idle = { 0 }, leaving = { 0 };
	if (refusal->kind != ERR_CAPACITY || refusal->number != ENOMEM ||
	    activity_list_idle_in_memory(control->db, control_member_id(control),
					 wall_ms() - IDLE_ENOUGH, &idle, &(struct error){ 0 }) < 0)
		return false;

	int64_t deadline = deadline_in(TIMEOUT);
	for (size_t next = 0; !node->ops->make_room(node, &wanted, &leaving); next++) {
		if (next == idle.count || now_ms() >= deadline)
			return false;
		if (is_unused(control, idle.items[next]))
			strings_add(&leaving, "%s", idle.items[next]);
	}
	for (size_t i = 0; i < leaving.count && now_ms() < deadline; i++)
		if (is_unused(control, leaving.items[i]))
			suspend(control, leaving.items[i], deadline);
	return true;
}
