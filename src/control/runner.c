/* Carries out operations. A sandbox with work to do has one fiber, which takes its operations in
 * order; it alone changes the sandbox's record once that exists. An operation that a crash cuts
 * short is simply run again. */
#include "control/runner.h"

#include <errno.h>

#include "base/log.h"
#include "control/cluster.h"
#include "control/custody.h"
#include "control/garbage.h"
#include "control/leases.h"
#include "control/lifecycle.h"
#include "control/news.h"
#include "control/queue.h"
#include "control/quotas.h"
#include "control/reasons.h"
#include "control/room.h"
#include "control/tenants.h"
#include "store/activity.h"
#include "store/snapshots.h"
#include "store/templates.h"

#define EXPIRES_AFTER MINUTES(30)
#define RETRY_AFTER SECONDS(5)
#define ATTEMPTS_MAX 16

static void job_clear(struct job *job)
{
	transaction_clear(&job->transaction);
	sandbox_clear(&job->sandbox);
}

/* A removal reaches further than the sandbox's own rows. */
static int ensure_transaction(struct job *job, enum durability durability, struct error *err)
{
	const char *subject =
		job->sandbox.state == SANDBOX_DELETED ? NULL : job->runner->sandbox_id;
	return job->transaction.open
		       ? 0
		       : transaction_begin_about(&job->transaction, job->db,
						 job->must_be_durable ? DURABLE : durability,
						 subject, err);
}

int job_record(struct job *job, enum durability durability, struct error *err)
{
	struct control *control = job->runner->control;
	job->operation->updated_at = wall_ms();
	if (ensure_transaction(job, durability, err) < 0 || custody_check(job, err) < 0 ||
	    operation_put(job->db, job->operation, err) < 0 ||
	    (job->sandbox.id[0] && sandbox_record(job->db, &job->sandbox, err) < 0) ||
	    transaction_commit(&job->transaction, err) < 0)
		return -1;
	if (control->cluster &&
	    (sandbox_is_coming_up(job->sandbox.state) || job->sandbox.state == SANDBOX_RUNNING) &&
	    job->sandbox.id[0])
		tenant_note(control, &job->sandbox);
	else
		tenant_forget(control, job->runner->sandbox_id);
	news_announce(control, job->runner->sandbox_id);
	return 0;
}

/* If this is lost with the machine, the operation is still queued, which is as good. */
int job_claim(struct job *job, struct error *err)
{
	job->operation->state = OPERATION_RUNNING;
	job->operation->attempts++;
	return job_record(job, LAZY, err);
}

static enum reason reason_of_operation(const struct job *job)
{
	if (!job->operation->automatic)
		return REASON_NONE;
	json_auto_t *arguments =
		operation_arguments(job->db, job->operation->id, &(struct error){ 0 });
	return reason_in_arguments(arguments);
}

/* An operation that leaves the state as it was leaves the reason too. */
static void settle_reason(struct job *job, const struct error *failure)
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

int job_finish(struct job *job, const struct error *failure, struct error *err)
{
	struct operation *operation = job->operation;
	enum verb verb = operation->verb;
	enum sandbox_state state = job->sandbox.id[0] ? job->sandbox.state : SANDBOX_DELETED;
	if (failure && job->runner->control->stopping) {
		*err = *failure;
		return -1;
	}
	settle_reason(job, failure);
	operation_end(operation, state, failure);
	bool has_come_up =
		verb == VERB_ROLLBACK || (verb_has_goal(verb) && state == SANDBOX_RUNNING);
	bool begins_term = has_come_up && !job_began_running(job);
	if (ensure_transaction(job, DURABLE, err) < 0 ||
	    (!failure && has_come_up &&
	     activity_note(job->db, operation->sandbox_id, wall_ms(), wall_ms(), err) < 0) ||
	    (!failure && begins_term &&
	     lease_note_coming_up(job->db, operation->sandbox_id, verb, err) < 0) ||
	    job_record(job, DURABLE, err) < 0)
		return -1;
	if (operation->snapshot_id[0] || state == SANDBOX_DELETED)
		garbage_collect_soon(job->runner->control);
	return 0;
}

/* It needs no commit, for which a full disk may have no room. A later daemon holds it again, or it
 * would take the guest's disk for flushed. */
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

int job_observe(struct job *job, struct error *err)
{
	struct node *node = job->node;
	struct sandbox *sandbox = &job->sandbox;
	struct node_report report;
	if (sandbox->parcel[0]) /* it is at rest, and may not be here yet */
		return 0;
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
	if (report.vmm[0]) {
		text_copy(sandbox->vmm, report.vmm);
		text_copy(sandbox->accelerator, report.accelerator);
		platform_print(sandbox->platform, report.vmm, report.accelerator, report.cpu.text);
	}
	return 0;
}

bool job_had_its_place(const struct job *job)
{
	const struct operation *operation = job->operation;
	json_auto_t *arguments = operation->automatic ? operation_arguments(job->db, operation->id,
									    &(struct error){ 0 })
						      : NULL;
	return text_among(operation->first_state, STRINGS("running", "paused")) ||
	       json_get_bool(arguments, "ends_hibernation");
}

int job_change(struct job *job, enum node_change change, struct error *err)
{
	struct node *node = job->node;
	bool comes_up = change == NODE_WAKE || change == NODE_START;
	if (comes_up && !job_had_its_place(job) &&
	    quotas_check(job->db, job->sandbox.org_id, false, err) < 0) {
		err->number = EAGAIN;
		return -1;
	}
	if (node->ops->change(node, job->sandbox.id, change, err) == 0)
		return 0;
	if (!comes_up || !room_make(job->runner->control, &job->sandbox.resolved, err))
		return -1;
	return node->ops->change(node, job->sandbox.id, change, err);
}

bool job_began_running(const struct job *job)
{
	return text_equal(job->operation->first_state, sandbox_state_names[SANDBOX_RUNNING]);
}

/* A try that a crash cut short may have paused it; one that found no bucket has suspended it. */
static void run_on_after_failed_suspend(struct job *job)
{
	struct node *node = job->node;
	struct node_report report;
	struct error err;
	if (job_began_running(job) &&
	    node->ops->inspect(node, job->sandbox.id, &report, &err) == 0 &&
	    (report.state == NODE_PAUSED ||
	     (report.state == NODE_SUSPENDED && !job->runner->control->draining)) &&
	    node->ops->change(node, job->sandbox.id, NODE_WAKE, &err) < 0)
		log_warning("%s: %s", job->sandbox.id, err.text);
}

int job_refuse_state(struct job *job, struct error *why)
{
	return error_set(why, ERR_CONFLICT, "cannot %s a sandbox that is %s",
			 verb_names[job->operation->verb], sandbox_state_names[job->sandbox.state]);
}

/* Returns 1 if there is nothing to make it of, with the reason. */
static int prepare_create(struct job *job, struct variant *variant, struct node_source *source,
			  struct error *err)
{
	if (variant_find(job->db, job->sandbox.template_digest.hex, variant, err) < 0)
		return -1;
	int stillborn = job->operation->snapshot_id[0] ? prepare_offspring(job, source, err) : 0;
	if (stillborn > 0 &&
	    job->node->ops->change(job->node, job->sandbox.id, NODE_DESTROY, err) < 0)
		return -1;
	return stillborn;
}

static int create(struct job *job, const struct variant *variant, const struct node_source *source,
		  struct error *failure)
{
	if (custody_fetch_source(job, source, failure) < 0 ||
	    job->node->ops->create(job->node, job->sandbox.id, source, failure) < 0)
		return -1;
	if (text_equal(source->snapshot, variant->snapshot_id))
		json_object_set_new(job->runner->control->checked_snapshots, source->snapshot,
				    json_true());
	return 0;
}

static int finish_transition(struct job *job, const struct transition *transition, bool done,
			     struct error *failure, struct error *err)
{
	if (!done &&
	    (job->runner->control->stopping ||
	     (transition->verb == VERB_DELETE && job->operation->attempts < ATTEMPTS_MAX))) {
		*err = *failure;
		return -1;
	}
	if (done && transition->to == SANDBOX_DELETED) {
		if (session_purge_all(job->db, job->sandbox.id, err) < 0)
			return -1;
		job->sandbox.state = SANDBOX_DELETED;
	} else if (job_observe(job, err) < 0) {
		return -1;
	}
	done = done && custody_stow(job, failure) == 0;
	if (!done && transition->verb == VERB_SUSPEND) {
		run_on_after_failed_suspend(job);
		if (job_observe(job, err) < 0)
			return -1;
	}
	return job_finish(job, done ? NULL : failure, err);
}

static int run_transition(struct job *job, const struct transition *transition, struct error *err)
{
	struct sandbox *sandbox = &job->sandbox;
	scoped(variant) variant = { 0 };
	struct node_source source = { variant.image.hex, size_of(&sandbox->resolved) };
	struct error failure;
	int stillborn = transition->verb == VERB_CREATE
				? prepare_create(job, &variant, &source, &failure)
				: 0;
	if (stillborn < 0) {
		*err = failure;
		return -1;
	}
	if (stillborn)
		sandbox->state = SANDBOX_DELETED;
	if (transition->verb == VERB_DELETE)
		sandbox->parcel[0] = 0;
	if (stillborn || custody_take_up(job, &failure) < 0)
		return job_finish(job, &failure, err);
	sandbox->state = transition->via;
	if (job_claim(job, err) < 0)
		return -1;
	bool done = (transition->verb == VERB_CREATE
			     ? create(job, &variant, &source, &failure)
			     : job_change(job, transition->change, &failure)) == 0;
	return finish_transition(job, transition, done, &failure, err);
}

static int run_state_change(struct job *job, struct error *err)
{
	enum verb verb = job->operation->verb;
	if (job->sandbox.state == verb_goal(verb))
		return job_finish(job, NULL, err);
	const struct transition *transition = transition_for(verb, job->sandbox.state);
	if (transition)
		return run_transition(job, transition, err);
	struct error refusal;
	job_refuse_state(job, &refusal);
	return job_finish(job, &refusal, err);
}

static int (*const steps[VERB_COUNT])(struct job *, struct error *) = {
	[VERB_UPDATE] = run_update,
	[VERB_ENABLE_SNAPSHOTS] = run_update,
	[VERB_DISABLE_SNAPSHOTS] = run_update,
	[VERB_SNAPSHOT] = run_snapshot,
	[VERB_CHECKPOINT] = run_snapshot,
	[VERB_FORK] = run_snapshot,
	[VERB_ROLLBACK] = run_rollback,
};

/* Only what would surprise its caller by coming late expires: not a limit, nor a clearing up. */
static bool has_expired(const struct operation *operation)
{
	return !operation->started_at && !operation->automatic && verb_has_goal(operation->verb) &&
	       operation->verb != VERB_DELETE && wall_ms() - operation->created_at > EXPIRES_AFTER;
}

static bool is_in_memory(const struct sandbox *sandbox)
{
	return sandbox->state == SANDBOX_RUNNING || sandbox->state == SANDBOX_PAUSED;
}

static int run_operation(struct job *job, struct error *err)
{
	struct operation *operation = job->operation;
	enum verb verb = operation->verb;
	struct error refusal;
	error_set(&refusal, ERR_NOT_FOUND, "no such sandbox");
	if (!job->sandbox.id[0])
		return job_finish(job, verb == VERB_DELETE ? NULL : &refusal, err);
	if (has_expired(operation)) {
		operation->state = OPERATION_EXPIRED;
		error_set(&refusal, ERR_TIMEOUT, "it did not start within 30 minutes");
		return job_observe(job, err) < 0 ? -1 : job_finish(job, &refusal, err);
	}
	if (!operation->started_at) {
		operation->started_at = wall_ms();
		text_copy(operation->first_state, sandbox_state_names[job->sandbox.state]);
	}

	/* The VMM may have died since the record was written, or with an earlier daemon. */
	if (is_in_memory(&job->sandbox) && verb != VERB_DELETE && job_observe(job, err) < 0)
		return -1;
	return (steps[verb] ? steps[verb] : run_state_change)(job, err);
}

/* For a change that the node does not explain, as when the daemon that saw it could not record it.
 * Only a lack of room pauses a guest unasked. */
static enum reason likely_reason(enum sandbox_state recorded, enum sandbox_state found)
{
	if (recorded == SANDBOX_RUNNING && found == SANDBOX_PAUSED)
		return REASON_LOW_DISK;
	if (found != SANDBOX_STOPPED)
		return REASON_NONE;
	return recorded == SANDBOX_SUSPENDED ? REASON_MEMORY_MISSING : REASON_VMM_LOST;
}

static int record_change(struct job *job, const struct error *what, struct error *err)
{
	struct operation monitor = operation_new(&job->sandbox, VERB_MONITOR);
	monitor.started_at = wall_ms();
	monitor.automatic = true;
	if (transaction_begin(&job->transaction, job->db, DURABLE, err) < 0 ||
	    operation_next_place(job->db, job->sandbox.id, &monitor.place, err) < 0)
		return -1;
	job->operation = &monitor;
	int result = job_finish(job, what, err);
	job->operation = NULL;
	return result;
}

/* A change that no operation made is recorded as one, so that it shows in the sandbox's events.
 * Returns 1 if there was one. */
static int square_with_node(struct job *job, struct error *err)
{
	struct sandbox *sandbox = &job->sandbox;
	enum sandbox_state recorded = sandbox->state;
	char recorded_code[sizeof(sandbox->reason_code)];
	text_copy(recorded_code, sandbox->reason_code);
	if (job_observe(job, err) < 0)
		return -1;
	if (sandbox->state == recorded && text_equal(sandbox->reason_code, recorded_code))
		return 0;

	if (!job->has_reason)
		reason_set(sandbox, likely_reason(recorded, sandbox->state));
	struct error what;
	error_set(&what, sandbox_awaits_room(sandbox) ? ERR_CAPACITY : ERR_INTERNAL,
		  "it was %s and is now %s%s%s", sandbox_state_names[recorded],
		  sandbox_state_names[sandbox->state], sandbox->reason[0] ? ": " : "",
		  sandbox->reason);
	return record_change(job, &what, err) < 0 ? -1 : 1;
}

static bool ends_the_run(enum verb verb)
{
	return verb == VERB_SUSPEND || verb == VERB_STOP || verb == VERB_KILL ||
	       verb == VERB_DELETE;
}

/* Before the host goes down, nothing is started that the queue would leave running. */
static bool waits_for_next_start(const struct control *control, const struct records *queue)
{
	const struct operation *operations = queue->items;
	enum verb verb = operations[0].verb;
	for (size_t later = 1; later < queue->count; later++)
		if (ends_the_run(operations[later].verb))
			return false;
	return control->draining && (verb == VERB_ROLLBACK || verb_goal(verb) == SANDBOX_RUNNING);
}

static int look_after(struct job *job, struct error *err)
{
	if (square_with_node(job, err) < 0 || custody_tend(job, err) < 0)
		return -1;
	return job->runner->control->draining ? 0 : upkeep_tend(job->runner, &job->sandbox, err);
}

/* What befell a sandbox before an operation began gets an event of its own. */
static bool is_due_a_look(const struct job *job)
{
	return is_in_memory(&job->sandbox) && !job->operation->started_at &&
	       job->operation->verb != VERB_DELETE;
}

/* Each step reads all afresh: in a cluster, the sandbox may have been taken from us meanwhile. */
static int take_step(struct runner *runner, struct error *err)
{
	struct control *control = runner->control;
	scoped(job) job = { runner, control->db, control->node };
	scoped(records) queue = { 0 };
	bool is_recorded = sandbox_find(job.db, runner->sandbox_id, &job.sandbox, err) == 0;
	if (!is_recorded && err->kind != ERR_NOT_FOUND)
		return -1;
	if (is_recorded && !is_held_here(control, &job.sandbox))
		return custody_disown(&job, true, err);
	if (operation_list_unfinished(job.db, runner->sandbox_id, &queue, err) < 0)
		return -1;
	/* The create of a spare may have been committed between the two reads. */
	if (!is_recorded && queue.count) {
		is_recorded = sandbox_find(job.db, runner->sandbox_id, &job.sandbox, err) == 0;
		if (!is_recorded && err->kind != ERR_NOT_FOUND)
			return -1;
	}
	job.operation = queue.items;
	int has_left = custody_pass_on(&job, &queue, err);
	if (has_left || (queue.count && waits_for_next_start(control, &queue)))
		return lesser(has_left, 0);
	if (!queue.count)
		return is_recorded ? look_after(&job, err) : custody_disown(&job, false, err);
	runner->kicked = true;
	if (is_recorded && is_due_a_look(&job)) {
		int has_changed = square_with_node(&job, err);
		if (has_changed)
			return lesser(has_changed, 0);
	}
	return run_operation(&job, err);
}

static void run(void *arg)
{
	struct runner *runner = arg;
	struct control *control = runner->control;
	while (runner->kicked && !control->stopping) {
		runner->kicked = false;
		struct error err;
		if (take_step(runner, &err) == 0 || control->stopping)
			continue;
		if (runner->parked)
			break;
		if (control_is(control, ROLE_API)) /* the node, or the reaper, finds it by itself */
			break;
		log_error("%s: %s; trying again", runner->sandbox_id, err.text);
		runner->kicked = true;
		fiber_sleep(RETRY_AFTER);
	}
	HASH_DEL(control->runners, runner);

	waitq_wake(&control->runner_ended);
	free(runner);
}

static struct runner *find_runner(struct control *control, const char *sandbox_id)
{
	struct runner *runner;
	HASH_FIND_STR(control->runners, sandbox_id, runner);
	return runner;
}

void runner_kick(struct control *control, const char *sandbox_id)
{
	struct runner *runner = find_runner(control, sandbox_id);
	if (!runner) {
		struct error err;
		runner = xzalloc(sizeof(*runner));
		runner->control = control;
		text_copy(runner->sandbox_id, sandbox_id);
		if (fiber_spawn(run, runner, &err) < 0) {
			log_error("%s: %s; its operations wait for the next one", sandbox_id,
				  err.text);
			free(runner);
			return;
		}
		HASH_ADD_STR(control->runners, sandbox_id, runner);
	}
	runner->kicked = true;
}

bool runner_is_busy(struct control *control, const char *sandbox_id)
{
	return find_runner(control, sandbox_id);
}

int runners_kick(struct control *control, enum node_share share, struct error *err)
{
	scoped(strings) ids = { 0 };
	if (sandboxes_of_node(control->db, control_member_id(control), share, &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++)
		runner_kick(control, ids.items[i]);
	return 0;
}
