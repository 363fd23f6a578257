#include "control/sandboxes/execution/executor.h"

#include "base/clock.h"
#include "control/sandboxes/execution/run_rollback.h"
#include "control/sandboxes/execution/run_snapshot.h"
#include "control/sandboxes/execution/run_transition.h"
#include "control/sandboxes/execution/run_update.h"
#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/mounting.h"
#include "control/sandboxes/queue.h"

#define EXPIRES_AFTER MINUTES(30)

static int dispatch(struct job *job, struct error *err)
{
	switch (job->operation->verb) {
	case VERB_UPDATE:
	case VERB_RESIZE:
	case VERB_ENABLE_SNAPSHOTS:
	case VERB_DISABLE_SNAPSHOTS:
		return run_update(job, err);
	case VERB_SNAPSHOT:
	case VERB_CHECKPOINT:
	case VERB_FORK:
		return run_snapshot(job, err);
	case VERB_MOUNT:
	case VERB_UNMOUNT:
		return run_mounting(job, err);
	case VERB_ROLLBACK:
		return run_rollback(job, err);
	default:
		return run_transition(job, err);
	}
}

/* Only an operation that would surprise its caller by coming late expires. An automatic one or a
 * delete is wanted however late it is. */
static bool has_expired(const struct operation *operation)
{
	return !operation->started_at && !operation->automatic && verb_has_goal(operation->verb) &&
	       operation->verb != VERB_DELETE && wall_ms() - operation->created_at > EXPIRES_AFTER;
}

static int expire(struct job *job, struct error *err)
{
	job->operation->state = OPERATION_EXPIRED;
	if (job_observe(job, err) < 0)
		return -1;
	struct error failure;
	error_set(&failure, ERR_TIMEOUT, "it did not start within 30 minutes");
	return job_finish(job, &failure, err);
}

static int finish_without_sandbox(struct job *job, struct error *err)
{
	if (job->operation->verb == VERB_DELETE)
		return job_finish(job, NULL, err);
	struct error failure;
	error_set(&failure, ERR_NOT_FOUND, "no such sandbox");
	return job_finish(job, &failure, err);
}

/* The VMM may have died since the record was written, or together with an earlier server. */
static bool must_observe_first(const struct job *job)
{
	return state_is_in_memory(job->sandbox.state) && job->operation->verb != VERB_DELETE;
}

static int run_operation(struct job *job, struct error *err)
{
	struct operation *operation = job->operation;
	if (has_expired(operation))
		return expire(job, err);
	if (!operation->started_at) {
		operation->started_at = wall_ms();
		text_copy(operation->first_state, sandbox_state_names[job->sandbox.state]);
	}
	if (must_observe_first(job) && job_observe(job, err) < 0)
		return -1;
	return dispatch(job, err);
}

/* Explains a change for which the node gives no reason, as when the server that saw it could not
 * record it. Only a lack of room pauses a guest unasked. */
static enum reason likely_reason(enum sandbox_state recorded, enum sandbox_state found)
{
	if (recorded == SANDBOX_RUNNING && found == SANDBOX_PAUSED)
		return REASON_LOW_DISK;
	if (found != SANDBOX_STOPPED)
		return REASON_NONE;
	return recorded == SANDBOX_SUSPENDED ? REASON_MEMORY_MISSING : REASON_VMM_LOST;
}

/* A change that no operation made is recorded as one, so that it shows in the sandbox's events. */
static int record_change(struct job *job, enum sandbox_state recorded, struct error *err)
{
	const struct sandbox *sandbox = &job->sandbox;
	struct error what;
	error_set(&what, sandbox_awaits_room(sandbox) ? ERR_CAPACITY : ERR_INTERNAL,
		  "it was %s and is now %s%s%s", sandbox_state_names[recorded],
		  sandbox_state_names[sandbox->state], sandbox->reason[0] ? ": " : "",
		  sandbox->reason);
	struct operation monitor = operation_new(sandbox, VERB_MONITOR);
	monitor.started_at = wall_ms();
	monitor.automatic = true;
	if (transaction_begin(&job->transaction, job->db, DURABLE, sandbox->id, err) < 0 ||
	    operation_next_place(job->db, sandbox->id, &monitor.place, err) < 0)
		return -1;
	job->operation = &monitor;
	int result = job_finish(job, &what, err);
	job->operation = NULL;
	return result;
}

/* Brings the sandbox's record in line with what the node finds. */
static int reconcile(struct job *job, bool *has_changed, struct error *err)
{
	struct sandbox *sandbox = &job->sandbox;
	enum sandbox_state recorded = sandbox->state;
	char recorded_code[sizeof(sandbox->reason_code)];
	text_copy(recorded_code, sandbox->reason_code);
	if (job_observe(job, err) < 0)
		return -1;
	*has_changed =
		sandbox->state != recorded || !text_equal(sandbox->reason_code, recorded_code);
	if (!*has_changed)
		return 0;
	if (!job->has_reason)
		reason_set(sandbox, likely_reason(recorded, sandbox->state));
	return record_change(job, recorded, err);
}

static int run_next(struct job *job, struct error *err)
{
	job->runner->kicked = true; /* for whatever follows in the queue */
	if (!job->sandbox.id[0])
		return finish_without_sandbox(job, err);
	/* What befell the sandbox before the operation began gets an event of its own. */
	bool has_changed = false;
	if (must_observe_first(job) && !job->operation->started_at &&
	    reconcile(job, &has_changed, err) < 0)
		return -1;
	if (has_changed)
		return 0;
	return run_operation(job, err);
}

static int run_with_empty_queue(struct job *job, struct error *err)
{
	if (!job->sandbox.id[0])
		return job->handoff->ops->disown(job->handoff, job, err);
	bool has_changed;
	if (reconcile(job, &has_changed, err) < 0)
		return -1;
	if (state_is_in_memory(job->sandbox.state))
		egress_contexts_note(job->executor->egress, &job->sandbox);
	if (job->handoff->ops->catch_up(job->handoff, job, err) < 0)
		return -1;
	if (job_is_draining(job))
		return 0;
	return timers_run(job->executor->timers, job->runner, &job->sandbox, err);
}

static bool takes_sandbox_down(enum verb verb)
{
	return verb == VERB_SUSPEND || verb == VERB_STOP || verb == VERB_KILL ||
	       verb == VERB_DELETE;
}

/* Whether the first operation brings the sandbox up, and no later one takes it down again. */
static bool would_leave_running(const struct records *queue)
{
	const struct operation *operations = queue->items;
	for (size_t later = 1; later < queue->count; later++)
		if (takes_sandbox_down(operations[later].verb))
			return false;
	return operations[0].verb == VERB_ROLLBACK ||
	       verb_goal(operations[0].verb) == SANDBOX_RUNNING;
}

/* A sandbox without a record leaves the job's empty. */
static int read_sandbox(struct job *job, struct error *err)
{
	if (sandbox_find(job->db, job->runner->sandbox_id, &job->sandbox, err) == 0)
		return 0;
	return err->kind == ERR_NOT_FOUND ? 0 : -1;
}

/* Each step reads everything afresh, because the sandbox may have gone to another node meanwhile.
 */
int executor_step(void *context, struct runner *runner, struct error *err)
{
	const struct executor *executor = context;
	struct handoff *handoff = executor->handoff;
	scoped(job) job = { executor, runner, executor->db, executor->node, handoff };
	if (read_sandbox(&job, err) < 0)
		return -1;
	if (job.sandbox.id[0] && !handoff_holds(handoff, &job.sandbox))
		return handoff->ops->disown(handoff, &job, err);

	scoped(records) queue = { 0 };
	if (operation_list_unfinished(job.db, runner->sandbox_id, &queue, err) < 0)
		return -1;
	/* The create of a spare may have been committed between the two reads. */
	if (!job.sandbox.id[0] && queue.count && read_sandbox(&job, err) < 0)
		return -1;
	job.operation = queue.items;

	enum handoff_outcome outcome = handoff->ops->pass_on(handoff, &job, &queue, err);
	if (outcome == HANDOFF_FAILED)
		return -1;
	if (outcome != HANDOFF_KEPT)
		return 0;
	if (!queue.count)
		return run_with_empty_queue(&job, err);
	if (job_is_draining(&job) && would_leave_running(&queue))
		return 0; /* the queue waits for the next start */
	return run_next(&job, err);
}
