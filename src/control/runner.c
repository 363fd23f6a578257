/* Carries out operations. A sandbox with work to do has one fiber, which takes its operations in
 * order; it alone changes the sandbox's record once that exists. An operation that a crash cuts
 * short is simply run again. */
#include "control/runner.h"

#include "base/log.h"
#include "control/leases.h"
#include "control/lifecycle.h"
#include "control/queue.h"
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

static int put_sandbox(struct db *db, struct sandbox *sandbox, struct error *err)
{
	sandbox->updated_at = wall_ms();
	return sandbox->state == SANDBOX_DELETED ? sandbox_remove(db, sandbox->id, err)
						 : sandbox_put(db, sandbox, err);
}

static int ensure_transaction(struct job *job, enum durability durability, struct error *err)
{
	return job->transaction.open
		       ? 0
		       : transaction_begin(&job->transaction, job->db, durability, err);
}

int job_record(struct job *job, enum durability durability, struct error *err)
{
	struct control *control = job->runner->control;
	job->operation->updated_at = wall_ms();
	if (ensure_transaction(job, durability, err) < 0 ||
	    operation_put(job->db, job->operation, err) < 0 ||
	    (job->sandbox.id[0] && put_sandbox(job->db, &job->sandbox, err) < 0) ||
	    transaction_commit(&job->transaction, err) < 0)
		return -1;
	tenant_forget(control, job->runner->sandbox_id);
	waitq_wake(&job->runner->changed);
	waitq_wake(&control->operations_changed);
	return 0;
}

/* If this is lost with the machine, the operation is still queued, which is as good. */
int job_claim(struct job *job, struct error *err)
{
	job->operation->state = OPERATION_RUNNING;
	job->operation->attempts++;
	return job_record(job, LAZY, err);
}

static void note_failure(struct operation *operation, const struct error *failure)
{
	bool ours = failure->kind == ERR_INTERNAL || failure->kind == ERR_TIMEOUT ||
		    failure->kind == ERR_UNAVAILABLE;
	text_copy(operation->error_code, ours ? "operation_failed" : error_code(failure->kind));
	text_copy(operation->error_message, failure->text);
	log_warning("%s %s: %s", verb_names[operation->verb], operation->sandbox_id, failure->text);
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
	operation->completed_at = wall_ms();
	text_copy(operation->final_state, sandbox_state_names[state]);
	if (operation->state != OPERATION_EXPIRED)
		operation->state = failure ? OPERATION_FAILED : OPERATION_SUCCEEDED;
	if (failure)
		note_failure(operation, failure);
	else
		log_info("%s %s: done", verb_names[verb], operation->sandbox_id);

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
		upkeep_collect_soon(job->runner->control);
	return 0;
}

int job_observe(struct job *job, struct error *err)
{
	struct node *node = job->node;
	struct sandbox *sandbox = &job->sandbox;
	struct node_report report;
	if (node->ops->inspect(node, sandbox->id, &report, err) < 0 ||
	    (report.state == NODE_CRASHED &&
	     node->ops->change(node, sandbox->id, NODE_KILL, err) < 0) ||
	    (report.state == NODE_ABSENT &&
	     node->ops->change(node, sandbox->id, NODE_DESTROY, err) < 0))
		return -1;
	if (sandbox->state != SANDBOX_FAILED || report.state != NODE_STOPPED)
		sandbox->state = state_from_node(report.state);
	if (report.vmm[0]) {
		text_copy(sandbox->vmm, report.vmm);
		text_copy(sandbox->accelerator, report.accelerator);
	}
	return 0;
}

int job_change(struct job *job, enum node_change change, struct error *err)
{
	struct node *node = job->node;
	if (node->ops->change(node, job->sandbox.id, change, err) == 0)
		return 0;
	bool comes_up = change == NODE_WAKE || change == NODE_START;
	if (!comes_up || !room_make(job->runner->control, &job->sandbox.resolved, err))
		return -1;
	return node->ops->change(node, job->sandbox.id, change, err);
}

bool job_began_running(const struct job *job)
{
	return text_equal(job->operation->first_state, sandbox_state_names[SANDBOX_RUNNING]);
}

/* A try that a crash cut short may have paused it. */
static void run_on_after_failed_suspend(struct job *job)
{
	struct node *node = job->node;
	struct node_report report;
	struct error err;
	if (job_began_running(job) &&
	    node->ops->inspect(node, job->sandbox.id, &report, &err) == 0 &&
	    report.state == NODE_PAUSED &&
	    node->ops->change(node, job->sandbox.id, NODE_WAKE, &err) < 0)
		log_warning("%s: %s", job->sandbox.id, err.text);
}

int job_refuse_state(struct job *job, struct error *why)
{
	return error_set(why, ERR_CONFLICT, "cannot %s a sandbox that is %s",
			 verb_names[job->operation->verb], sandbox_state_names[job->sandbox.state]);
}

static int run_transition(struct job *job, const struct transition *transition, struct error *err)
{
	struct sandbox *sandbox = &job->sandbox;
	struct node *node = job->node;
	scoped(variant) variant = { 0 };
	struct node_source source = { variant.image.hex, size_of(&sandbox->resolved) };
	struct error failure;
	if (transition->verb == VERB_CREATE &&
	    variant_find(job->db, sandbox->template_digest.hex, &variant, err) < 0)
		return -1;
	int stillborn = transition->verb == VERB_CREATE && job->operation->snapshot_id[0]
				? prepare_offspring(job, &source, &failure)
				: 0;
	if (stillborn < 0 ||
	    (stillborn && node->ops->change(node, sandbox->id, NODE_DESTROY, &failure) < 0)) {
		*err = failure;
		return -1;
	}
	sandbox->state = stillborn ? SANDBOX_DELETED : transition->via;
	if (stillborn)
		return job_finish(job, &failure, err);
	if (job_claim(job, err) < 0)
		return -1;

	bool done = (transition->verb == VERB_CREATE
			     ? node->ops->create(node, sandbox->id, &source, &failure)
			     : job_change(job, transition->change, &failure)) == 0;
	if (!done &&
	    (job->runner->control->stopping ||
	     (transition->verb == VERB_DELETE && job->operation->attempts < ATTEMPTS_MAX))) {
		*err = failure;
		return -1;
	}
	if (done && text_equal(source.snapshot, variant.snapshot_id))
		json_object_set_new(job->runner->control->checked_snapshots, source.snapshot,
				    json_true());
	if (!done && transition->verb == VERB_SUSPEND)
		run_on_after_failed_suspend(job);
	if (done && transition->to == SANDBOX_DELETED)
		sandbox->state = SANDBOX_DELETED;
	else if (job_observe(job, err) < 0)
		return -1;
	return job_finish(job, done ? NULL : &failure, err);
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

static struct job job_of(struct runner *runner, struct operation *operation)
{
	return (struct job){ runner, runner->control->db, runner->control->node, operation };
}

/* Only what would surprise its caller by coming late expires: not a limit, nor a clearing up. */
static bool has_expired(const struct operation *operation)
{
	return !operation->started_at && !operation->automatic && verb_has_goal(operation->verb) &&
	       operation->verb != VERB_DELETE && wall_ms() - operation->created_at > EXPIRES_AFTER;
}

static int run_operation(struct runner *runner, struct operation *operation, struct error *err)
{
	scoped(job) job = job_of(runner, operation);
	enum verb verb = operation->verb;
	struct error refusal;
	if (sandbox_find(job.db, operation->sandbox_id, &job.sandbox, &refusal) < 0) {
		*err = refusal;
		return refusal.kind != ERR_NOT_FOUND
			       ? -1
			       : job_finish(&job, verb == VERB_DELETE ? NULL : &refusal, err);
	}
	if (has_expired(operation)) {
		operation->state = OPERATION_EXPIRED;
		error_set(&refusal, ERR_TIMEOUT, "it did not start within 30 minutes");
		return job_observe(&job, err) < 0 ? -1 : job_finish(&job, &refusal, err);
	}
	if (!operation->started_at) {
		operation->started_at = wall_ms();
		text_copy(operation->first_state, sandbox_state_names[job.sandbox.state]);
	}

	/* The VMM may have died since the record was written, or with an earlier daemon. */
	bool at_rest = job.sandbox.state == SANDBOX_RUNNING || job.sandbox.state == SANDBOX_PAUSED;
	if (at_rest && verb != VERB_DELETE && job_observe(&job, err) < 0)
		return -1;
	return (steps[verb] ? steps[verb] : run_state_change)(&job, err);
}

/* A change that no operation made is recorded as one, so that it shows in the sandbox's events. */
static int square_with_node(struct job *job, struct error *err)
{
	enum sandbox_state recorded = job->sandbox.state;
	if (job_observe(job, err) < 0)
		return -1;
	if (job->sandbox.state == recorded)
		return 0;

	struct error what;
	error_set(&what, ERR_INTERNAL, "it was %s and is now %s%s", sandbox_state_names[recorded],
		  sandbox_state_names[job->sandbox.state],
		  job->sandbox.state == SANDBOX_FAILED ? ": its VMM has exited" : "");
	*job->operation = operation_new(&job->sandbox, VERB_MONITOR);
	job->operation->started_at = wall_ms();
	job->operation->automatic = true;
	if (transaction_begin(&job->transaction, job->db, DURABLE, err) < 0 ||
	    operation_next_place(job->db, job->sandbox.id, &job->operation->place, err) < 0)
		return -1;
	return job_finish(job, &what, err);
}

static bool ends_the_run(enum verb verb)
{
	return verb == VERB_SUSPEND || verb == VERB_STOP || verb == VERB_KILL ||
	       verb == VERB_DELETE;
}

/* Before the host goes down, nothing is started that the queue would leave running. */
static bool waits_for_next_start(const struct control *control, const struct records *queue,
				 size_t index)
{
	const struct operation *operations = queue->items;
	enum verb verb = operations[index].verb;
	for (size_t later = index + 1; later < queue->count; later++)
		if (ends_the_run(operations[later].verb))
			return false;
	return control->draining && (verb == VERB_ROLLBACK || verb_goal(verb) == SANDBOX_RUNNING);
}

static int work_through_queue(struct runner *runner, struct error *err)
{
	struct control *control = runner->control;
	scoped(records) queue = { 0 };
	if (operation_list_unfinished(control->db, runner->sandbox_id, &queue, err) < 0)
		return -1;
	for (size_t i = 0; i < queue.count; i++) {
		struct operation *operation = (struct operation *)queue.items + i;
		if (waits_for_next_start(control, &queue, i))
			return 0;
		if (run_operation(runner, operation, err) < 0)
			return -1;
	}

	struct operation monitor;
	scoped(job) job = job_of(runner, &monitor);
	if (sandbox_find(job.db, runner->sandbox_id, &job.sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	if (square_with_node(&job, err) < 0)
		return -1;
	return control->draining ? 0 : upkeep_tend(runner, &job.sandbox, err);
}

static void run(void *arg)
{
	struct runner *runner = arg;
	struct control *control = runner->control;
	while (runner->kicked && !control->stopping) {
		runner->kicked = false;
		struct error err;
		if (work_through_queue(runner, &err) == 0 || control->stopping || runner->parked)
			continue;
		log_error("%s: %s; trying again", runner->sandbox_id, err.text);
		runner->kicked = true;
		fiber_sleep(RETRY_AFTER);
	}
	HASH_DEL(control->runners, runner);
	waitq_wake(&runner->changed);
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

void runner_kick_to_pause(struct control *control, const char *sandbox_id)
{
	runner_kick(control, sandbox_id);
	struct runner *runner = find_runner(control, sandbox_id);
	if (runner)
		runner->must_pause = true;
}

bool runner_is_busy(struct control *control, const char *sandbox_id)
{
	return find_runner(control, sandbox_id);
}

bool runner_await_change(struct control *control, const char *sandbox_id, int64_t deadline)
{
	struct runner *runner = find_runner(control, sandbox_id);
	return runner && waitq_wait(&runner->changed, deadline);
}
