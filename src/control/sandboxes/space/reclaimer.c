#include "control/sandboxes/space/reclaimer.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "control/common/limits.h"
#include "control/sandboxes/idle/idle_policy.h"
#include "control/sandboxes/lifecycle.h"
#include "store/tables/sandboxes/expiry.h"

#define IDLE_ENOUGH MINUTES(1)
#define TIMEOUT SECONDS(30)

/* Whether the idle policy would suspend the sandbox anyway, and wakes it when it is wanted. */
static bool policy_allows_suspend(const struct sandbox *sandbox)
{
	struct idle_policy policy;
	if (idle_policy_parse(sandbox->idle_policy, &policy, &(struct error){ 0 }) < 0)
		return false;
	if (!policy.wakes_on_access && !policy.wakes_on_command)
		return false;
	for (size_t i = 0; i < policy.stage_count; i++)
		if (policy.stages[i].action == IDLE_SUSPEND)
			return true;
	return false;
}

static bool is_unused(const struct reclaimer *reclaimer, const char *sandbox_id)
{
	int64_t since = wall_ms() - IDLE_ENOUGH;
	scoped(sandbox) sandbox = { 0 };
	struct error err;
	if (sandbox_find(reclaimer->db, sandbox_id, &sandbox, &err) < 0)
		return false;
	if (!state_is_in_memory(sandbox.state) || sandbox_awaits_room(&sandbox) ||
	    !policy_allows_suspend(&sandbox))
		return false;
	if (sandbox.state == SANDBOX_RUNNING &&
	    idleness_last_command(reclaimer->idleness, sandbox_id, VERB_STOP) > since)
		return false;

	struct expiry expiry = { 0 };
	if (expiry_find(reclaimer->db, sandbox_id, &expiry, &err) < 0 || expiry.accessed_at > since)
		return false;
	return !runners_is_busy(reclaimer->operations->runners, sandbox_id) &&
	       !idleness_is_connected(reclaimer->idleness, sandbox_id);
}

static void suspend(const struct reclaimer *reclaimer, const char *sandbox_id, int64_t deadline)
{
	struct operation operation;
	struct error err;
	if (operations_queue_automatic(reclaimer->operations, sandbox_id, VERB_SUSPEND,
				       REASON_LOW_MEMORY, &operation, &err) < 0)
		return;
	log_info("%s: suspending it, because it is idle and memory is short", sandbox_id);
	operations_wait(reclaimer->operations, &operation, deadline, &err);
}

bool reclaimer_make_room(const struct reclaimer *reclaimer, const struct resources *size,
			 const struct error *refusal)
{
	if (refusal->kind != ERR_CAPACITY || refusal->errnum != ENOMEM)
		return false;
	scoped(strings) idle = { 0 };
	if (expiry_list_idle_in_memory(reclaimer->db, reclaimer->operations->node_id,
				       wall_ms() - IDLE_ENOUGH, &idle, &(struct error){ 0 }) < 0)
		return false;

	struct node *node = reclaimer->node;
	const struct vm_size wanted = vm_size_of(size);
	int64_t deadline = deadline_in(TIMEOUT);
	scoped(strings) leaving = { 0 };
	for (size_t next = 0; !node->ops->make_room(node, &wanted, &leaving); next++) {
		if (next == idle.count || now_ms() >= deadline)
			return false;
		if (is_unused(reclaimer, idle.items[next]))
			strings_add(&leaving, "%s", idle.items[next]);
	}
	for (size_t i = 0; i < leaving.count && now_ms() < deadline; i++)
		if (is_unused(reclaimer, leaving.items[i]))
			suspend(reclaimer, leaving.items[i], deadline);
	return true;
}
