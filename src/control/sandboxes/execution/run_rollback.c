#include "control/sandboxes/execution/run_rollback.h"

#include "control/common/limits.h"
#include "control/sandboxes/lifecycle.h"
#include "store/tables/history/steps.h"
#include "store/tables/sandboxes/snapshots.h"

static int replace_files(struct job *job, const struct snapshot *snapshot, struct error *failure)
{
	if (snapshot->state != SNAPSHOT_READY)
		return error_set(failure, ERR_PRECONDITION, "snapshot %s has failed: %s",
				 snapshot->id, snapshot->failure);
	const struct node_source source = { .snapshot = snapshot->id };
	if (job->handoff->ops->fetch_source(job->handoff, &source, failure) < 0 ||
	    job->node->ops->roll_back(job->node, job->sandbox.id, snapshot->id, failure) < 0)
		return -1;
	struct sandbox_clients *clients = job->executor->clients;
	clients->ops->end_steps(clients, job->sandbox.id);
	clients->ops->end_streams(clients, job->sandbox.id);
	text_copy(job->sandbox.platform, snapshot->platform);
	return 0;
}

/* Saved memory has its own size. The quota is checked against the record, so that comes first. */
static int take_size(struct job *job, const struct snapshot *snapshot, struct error *err)
{
	struct sandbox *sandbox = &job->sandbox;
	const struct resources before = sandbox->resolved;
	sandbox->resolved = snapshot->size;
	if (!snapshot->has_memory)
		sandbox->resolved = resources_after_start(sandbox);
	job->is_enlarged = sandbox->resolved.vcpu > before.vcpu ||
			   sandbox->resolved.memory_mib > before.memory_mib;
	return job->is_enlarged ? job_record(job, DURABLE, err) : 0;
}

static int run_again(struct job *job, const struct snapshot *snapshot, bool restart,
		     struct error *failure)
{
	if (!restart && !(snapshot->has_memory && job_began_running(job)))
		return 0;
	if (job_change(job, snapshot->has_memory ? NODE_WAKE : NODE_START, failure) < 0)
		return error_wrap(failure, "it is rolled back, but does not run");
	return 0;
}

static int roll_back(struct job *job, const struct snapshot *snapshot, bool restart,
		     struct error *err)
{
	struct error failure;
	bool is_replaced = replace_files(job, snapshot, &failure) == 0;
	if (is_replaced && take_size(job, snapshot, err) < 0)
		return -1;
	bool is_done = is_replaced && run_again(job, snapshot, restart, &failure) == 0;
	if (job_observe(job, err) < 0 ||
	    transaction_begin(&job->transaction, job->db, DURABLE, job->sandbox.id, err) < 0)
		return -1;
	if (is_replaced && step_interrupt_processes(job->db, job->sandbox.id, err) < 0)
		return -1;
	if (is_replaced && snapshot->has_memory &&
	    session_copy_open(job->db, snapshot->id, job->sandbox.id, err) < 0)
		return -1;
	return job_finish(job, is_done ? NULL : &failure, err);
}

/* A rewind that was promised an undo must not go ahead without it. */
static int check_undo(struct db *db, const json_t *arguments, struct error *failure)
{
	const char *id = json_get_text(arguments, "undo_snapshot");
	if (!id)
		return 0;
	scoped(snapshot) undo = { 0 };
	if (snapshot_find(db, id, &undo, failure) < 0)
		return -1;
	if (undo.state == SNAPSHOT_READY)
		return 0;
	return error_set(failure, ERR_PRECONDITION,
			 "the present could not be saved for an undo (%.300s); --discard rewinds "
			 "without one",
			 undo.failure);
}

int run_rollback(struct job *job, struct error *err)
{
	json_auto_t *arguments = operation_arguments(job->db, job->operation->id, err);
	if (!arguments)
		return -1;
	scoped(snapshot) snapshot = { 0 };
	if (snapshot_find(job->db, job->operation->snapshot_id, &snapshot, err) < 0)
		return -1;

	struct error failure;
	bool is_first_try = job->operation->state == OPERATION_QUEUED;
	if (is_first_try && !transition_for(VERB_ROLLBACK, job->sandbox.state)) {
		job_refuse_state(job, &failure);
		return job_finish(job, &failure, err);
	}
	if (is_first_try && check_undo(job->db, arguments, &failure) < 0)
		return job_finish(job, &failure, err);
	if (job->handoff->ops->take_over(job->handoff, job, &failure) < 0)
		return job_finish(job, &failure, err);
	job->sandbox.state = SANDBOX_RESTORING;
	if (job_begin(job, err) < 0)
		return -1;
	return roll_back(job, &snapshot, json_get_bool(arguments, "auto_restart"), err);
}
