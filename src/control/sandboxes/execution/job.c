#include "control/sandboxes/execution/job.h"

#include "base/clock.h"
#include "base/log.h"
#include "control/accounts/quotas.h"
#include "control/common/limits.h"
#include "control/sandboxes/execution/job_steps.h"
#include "control/sandboxes/idle/expiry.h"
#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/queue.h"
#include "vmm/platform_name.h"

void job_clear(struct job *job)
{
	transaction_clear(&job->transaction);
	sandbox_clear(&job->sandbox);
}

bool job_is_stopping(const struct job *job)
{
	return runners_are_stopping(job->executor->runners);
}

bool job_is_draining(const struct job *job)
{
	return runners_are_draining(job->executor->runners);
}

static int ensure_transaction(struct job *job, enum durability durability, struct error *err)
{
	if (job->transaction.open)
		return 0;
	if (job->must_be_durable)
		durability = DURABLE;
	return transaction_begin(&job->transaction, job->db, durability, job->runner->sandbox_id,
				 err);
}

static void update_egress_context(const struct job *job)
{
	const struct sandbox *sandbox = &job->sandbox;
	bool needs_network =
		sandbox->state == SANDBOX_RUNNING || state_is_coming_up(sandbox->state);
	if (sandbox->id[0] && needs_network)
		egress_contexts_note(job->executor->egress, sandbox);
	else
		egress_contexts_forget(job->executor->egress, job->runner->sandbox_id);
}

int job_record(struct job *job, enum durability durability, struct error *err)
{
	job->operation->updated_at = wall_ms();
	if (ensure_transaction(job, durability, err) < 0 ||
	    job->handoff->ops->check_held(job->handoff, job, err) < 0 ||
	    operation_put(job->db, job->operation, err) < 0)
		return -1;
	if (job->sandbox.id[0] && sandbox_record(job->db, &job->sandbox, err) < 0)
		return -1;
	if (transaction_commit(&job->transaction, err) < 0)
		return -1;
	update_egress_context(job);
	notifier_announce(job->executor->notifier, job->runner->sandbox_id);
	return 0;
}

/* If a power cut loses this commit, the operation is still queued, which is as good. */
int job_begin(struct job *job, struct error *err)
{
	job->operation->state = OPERATION_RUNNING;
	job->operation->attempts++;
	return job_record(job, LAZY, err);
}

/* Returns NULL for an operation that a caller has asked for. */
static json_t *automatic_arguments(const struct job *job)
{
	if (!job->operation->automatic)
		return NULL;
	return operation_arguments(job->db, job->operation->id, &(struct error){ 0 });
}

static enum reason reason_of_operation(const struct job *job)
{
	json_auto_t *arguments = automatic_arguments(job);
	return reason_in_arguments(arguments);
}

/* An operation that leaves the state as it was leaves the reason too. */
static void update_reason(struct job *job, const struct error *failure)
{
	struct sandbox *sandbox = &job->sandbox;
	const struct operation *operation = job->operation;
	enum verb verb = operation->verb;
	bool has_moved = operation->first_state[0] &&
			 !text_equal(operation->first_state, sandbox_state_names[sandbox->state]);
	bool is_rolled_back = !failure && verb == VERB_ROLLBACK && !job->has_reason;
	if (sandbox->state == SANDBOX_RUNNING || is_rolled_back)
		reason_set(sandbox, REASON_NONE);
	else if (!failure && sandbox->state == verb_goal(verb))
		reason_set(sandbox, reason_of_operation(job));
	else if (failure && (verb == VERB_CREATE || (has_moved && !job->has_reason)))
		reason_set_failure(sandbox, verb, failure);
}

/* A sandbox that has come up starts its idle clocks and its term anew. */
static int restart_clocks(struct job *job, struct error *err)
{
	const struct operation *operation = job->operation;
	if (expiry_note_use(job->db, operation->sandbox_id, wall_ms(), wall_ms(), err) < 0)
		return -1;
	if (job_began_running(job))
		return 0;
	return expiry_restart_term(job->db, operation->sandbox_id, operation->verb, err);
}

static void tell_clients(const struct job *job)
{
	struct sandbox_clients *clients = job->executor->clients;
	enum sandbox_state state = job->sandbox.state;
	const struct operation *operation = job->operation;
	if (state == SANDBOX_STOPPED || state == SANDBOX_FAILED || state == SANDBOX_DELETED)
		clients->ops->end_steps(clients, job->sandbox.id);
	/* Even a suspend that fails takes the guest away from its followers for a while. */
	bool was_away = verb_has_goal(operation->verb) || operation->verb == VERB_ROLLBACK ||
			!job_began_running(job);
	bool is_empty = operation->verb == VERB_CREATE && !operation->snapshot_id[0];
	if (state == SANDBOX_RUNNING && was_away && !is_empty)
		clients->ops->note_running(clients, job->sandbox.id);
}

static int record_end(struct job *job, struct error *err)
{
	if (!job->sandbox.id[0])
		return job_record(job, DURABLE, err);
	scoped(step) step = { 0 };
	if (job_steps_add(job->db, &job->sandbox, job->operation, &step, err) < 0)
		return -1;
	if (job_record(job, DURABLE, err) < 0)
		return -1;
	tell_clients(job);
	job_steps_record(job->db, job->node, &job->sandbox, job->operation, &step);
	return 0;
}

int job_finish(struct job *job, const struct error *failure, struct error *err)
{
	if (failure && job_is_stopping(job)) {
		*err = *failure;
		return -1;
	}
	struct operation *operation = job->operation;
	enum sandbox_state state = job->sandbox.id[0] ? job->sandbox.state : SANDBOX_DELETED;
	update_reason(job, failure);
	operation_end(operation, state, failure);
	if (ensure_transaction(job, DURABLE, err) < 0)
		return -1;

	bool has_come_up = operation->verb == VERB_ROLLBACK ||
			   (verb_has_goal(operation->verb) && state == SANDBOX_RUNNING);
	if (!failure && has_come_up && restart_clocks(job, err) < 0)
		return -1;
	if (record_end(job, err) < 0)
		return -1;
	if (operation->snapshot_id[0] || state == SANDBOX_DELETED)
		collector_request(job->executor->collector);
	return 0;
}

/* Holding a guest needs no commit, for which a full disk may have no room. A later server holds it
 * again, or it would take the guest's disk for flushed. */
static void hold_if_short_of_room(struct job *job, struct node_report *report)
{
	struct sandbox *sandbox = &job->sandbox;
	bool was_held = report->state == NODE_PAUSED && sandbox_awaits_room(sandbox);
	if (!report->lacks_room && !was_held)
		return;
	struct error err;
	if (job->node->ops->change(job->node, sandbox->id, NODE_HOLD, &err) < 0) {
		log_warning("%s: %s", sandbox->id, err.text);
		return;
	}
	report->state = NODE_PAUSED;
	if (sandbox->state == SANDBOX_PAUSED)
		return;
	reason_set(sandbox, REASON_LOW_DISK);
	job->has_reason = true;
}

/* Only memory ties a sandbox to a size. The disk is left to grow_disk, which knows whether the
 * file system has followed its drive. */
static void observe_size(struct sandbox *sandbox, const struct node_report *report)
{
	if (sandbox->state == SANDBOX_STOPPED) {
		sandbox->resolved = resources_after_start(sandbox);
	} else if (report->size.vcpu) {
		sandbox->resolved.vcpu = (int64_t)report->size.vcpu;
		sandbox->resolved.memory_mib = (int64_t)report->size.memory_mib;
	}
}

int job_observe(struct job *job, struct error *err)
{
	struct node *node = job->node;
	struct sandbox *sandbox = &job->sandbox;
	if (sandbox->archive[0]) /* it is at rest, and its files may not be here yet */
		return 0;
	struct node_report report;
	if (node->ops->inspect(node, sandbox->id, &report, err) < 0)
		return -1;
	if (reason_set_from_node(sandbox, &report)) {
		job->has_reason = true;
		if (node->ops->change(node, sandbox->id, NODE_CLEAR_UP, err) < 0)
			return -1;
	}
	hold_if_short_of_room(job, &report);
	if (sandbox->state != SANDBOX_FAILED || report.state != NODE_STOPPED)
		sandbox->state = state_from_node(report.state);
	observe_size(sandbox, &report);
	if (report.vmm[0]) {
		text_copy(sandbox->vmm, report.vmm);
		text_copy(sandbox->accelerator, report.accelerator);
		platform_print(sandbox->platform, sizeof(sandbox->platform), report.vmm,
			       report.accelerator, report.cpu.text);
	}
	return 0;
}

bool job_has_quota(const struct job *job)
{
	if (job->is_enlarged)
		return false;
	if (text_among(job->operation->first_state, STRINGS("running", "paused")))
		return true;
	json_auto_t *arguments = automatic_arguments(job);
	return json_get_bool(arguments, "ends_hibernation");
}

static int grow_disk(struct job *job, struct error *failure)
{
	struct node *node = job->node;
	struct sandbox *sandbox = &job->sandbox;
	const struct vm_size size = { .disk_mib = (uint64_t)sandbox->requested.disk_mib };
	if (sandbox->requested.disk_mib <= sandbox->resolved.disk_mib)
		return 0;

	/* In a cluster, the request was held against the ceiling of the largest node. */
	struct node_info info;
	node_describe(node, &info);
	if (ceilings_check(&info.ceilings, &size, failure) < 0)
		return -1;
	enum growth growth = node->ops->grow_disk(node, sandbox->id, size.disk_mib, failure);
	if (growth == GROWTH_DONE)
		sandbox->resolved.disk_mib = sandbox->requested.disk_mib;
	return growth == GROWTH_FAILED ? -1 : 0;
}

static bool node_allows_memory(struct node *node, const struct node_report *report, int64_t mib)
{
	const struct vm_size size = { .memory_mib = (uint64_t)mib };
	struct node_info info;
	node_describe(node, &info);
	if (ceilings_check(&info.ceilings, &size, &(struct error){ 0 }) < 0)
		return false;
	return size.memory_mib <= report->most_memory_mib;
}

/* The quota is checked against the record, so the larger size is recorded first. Memory that the
 * quota or the node refuses is left to the next start, which says why. */
static int claim_memory(struct job *job, const struct node_report *report, struct error *failure)
{
	struct sandbox *sandbox = &job->sandbox;
	if (!node_allows_memory(job->node, report, sandbox->requested.memory_mib))
		return 0;
	sandbox->resolved.memory_mib = sandbox->requested.memory_mib;
	if (job_record(job, DURABLE, failure) < 0)
		return -1;
	if (quotas_check(job->db, sandbox, false, &(struct error){ 0 }) < 0)
		observe_size(sandbox, report);
	return 0;
}

/* The node is asked even if it reports the size already, since a crash may have cut a growth short.
 */
static int grow_memory(struct job *job, struct error *failure)
{
	struct node *node = job->node;
	struct sandbox *sandbox = &job->sandbox;
	struct node_report report;
	if (node->ops->inspect(node, sandbox->id, &report, failure) < 0)
		return -1;
	if (sandbox->requested.memory_mib < (int64_t)report.size.memory_mib ||
	    !report.most_memory_mib)
		return 0;
	observe_size(sandbox, &report);
	if (sandbox->requested.memory_mib > sandbox->resolved.memory_mib &&
	    claim_memory(job, &report, failure) < 0)
		return -1;

	uint64_t mib = (uint64_t)sandbox->resolved.memory_mib;
	enum growth growth = node->ops->grow_memory(node, sandbox->id, mib, failure);
	if (growth != GROWTH_DONE &&
	    node->ops->inspect(node, sandbox->id, &report, &(struct error){ 0 }) == 0)
		observe_size(sandbox, &report);
	return growth == GROWTH_FAILED ? -1 : 0;
}

int job_grow(struct job *job, struct error *failure)
{
	if (grow_disk(job, failure) < 0)
		return error_wrap(failure, "the disk cannot grow before the sandbox's next start");
	if (job->sandbox.requested.memory_mib > 0 && grow_memory(job, failure) < 0)
		return error_wrap(failure,
				  "the memory cannot grow before the sandbox's next start");
	return 0;
}

void job_try_grow(struct job *job)
{
	struct error failure;
	if (job_grow(job, &failure) < 0)
		log_warning("%s: %s", job->sandbox.id, failure.text);
}

static int change_with_room(struct job *job, enum node_change change, struct error *failure)
{
	struct node *node = job->node;
	const struct sandbox *sandbox = &job->sandbox;
	if (node->ops->change(node, sandbox->id, change, failure) == 0)
		return 0;
	if (!reclaimer_make_room(job->executor->reclaimer, &sandbox->resolved, failure))
		return -1;
	return node->ops->change(node, sandbox->id, change, failure);
}

int job_change(struct job *job, enum node_change change, struct error *failure)
{
	struct node *node = job->node;
	const struct sandbox *sandbox = &job->sandbox;
	if (change != NODE_WAKE && change != NODE_START)
		return node->ops->change(node, sandbox->id, change, failure);

	if (!job_has_quota(job) && quotas_check(job->db, sandbox, false, failure) < 0) {
		failure->is_transient = true;
		return -1;
	}
	const struct vm_size size = vm_size_of(&sandbox->resolved);
	if (change == NODE_START && node->ops->set_size(node, sandbox->id, &size, failure) < 0)
		return -1;
	if (change_with_room(job, change, failure) < 0)
		return -1;
	job_try_grow(job);
	return 0;
}

bool job_began_running(const struct job *job)
{
	return text_equal(job->operation->first_state, sandbox_state_names[SANDBOX_RUNNING]);
}

int job_refuse_state(const struct job *job, struct error *failure)
{
	return error_set(failure, ERR_CONFLICT, "cannot %s a sandbox that is %s",
			 verb_names[job->operation->verb], sandbox_state_names[job->sandbox.state]);
}
