#include "control/sandboxes/execution/run_transition.h"

#include "base/fiber.h"
#include "base/log.h"
#include "control/common/limits.h"
#include "control/sandboxes/lifecycle.h"
#include "store/tables/sandboxes/snapshots.h"
#include "store/tables/templates/templates.h"

#define DELETE_ATTEMPTS_MAX 16
#define SNAPSHOT_LOOKED_AT_EVERY 200

/* A try that a crash cut short may have paused the sandbox, and one that could not reach the bucket
 * has suspended it. */
static void undo_failed_suspend(struct job *job)
{
	struct node *node = job->node;
	struct node_report report;
	struct error err;
	if (!job_began_running(job) || node->ops->inspect(node, job->sandbox.id, &report, &err) < 0)
		return;
	bool is_frozen = report.state == NODE_PAUSED ||
			 (report.state == NODE_SUSPENDED && !job_is_draining(job));
	if (is_frozen && node->ops->change(node, job->sandbox.id, NODE_WAKE, &err) < 0)
		log_warning("%s: %s", job->sandbox.id, err.text);
}

static int fail_transition(struct job *job, const struct error *failure, struct error *err)
{
	if (job->operation->verb == VERB_SUSPEND) {
		undo_failed_suspend(job);
		if (job_observe(job, err) < 0)
			return -1;
	}
	return job_finish(job, failure, err);
}

static int finish_after_failure(struct job *job, const struct error *failure, struct error *err)
{
	const struct operation *operation = job->operation;
	bool is_retried =
		operation->verb == VERB_DELETE && operation->attempts < DELETE_ATTEMPTS_MAX;
	if (is_retried || job_is_stopping(job)) {
		*err = *failure;
		return -1;
	}
	if (job_observe(job, err) < 0)
		return -1;
	return fail_transition(job, failure, err);
}

static int finish_after_success(struct job *job, struct error *err)
{
	if (job->operation->verb == VERB_DELETE) {
		if (session_purge_all(job->db, job->sandbox.id, err) < 0)
			return -1;
		job->sandbox.state = SANDBOX_DELETED;
		return job_finish(job, NULL, err);
	}
	if (job_observe(job, err) < 0)
		return -1;
	struct error failure;
	if (job->handoff->ops->archive(job->handoff, job, &failure) < 0)
		return fail_transition(job, &failure, err);
	return job_finish(job, NULL, err);
}

/* A fork's child waits here until its parent has taken the snapshot, or has failed to. */
static int await_snapshot(struct job *job, struct snapshot *snapshot, struct error *err)
{
	const struct executor *executor = job->executor;
	for (;;) {
		struct change_mark mark = notifier_mark(executor->notifier, job->sandbox.parent_id);
		if (snapshot_find(job->db, job->operation->snapshot_id, snapshot, err) < 0)
			return -1;
		if (snapshot->state != SNAPSHOT_CREATING)
			return 0;
		job->runner->parked = job_is_draining(job) &&
				      !runners_is_busy(executor->runners, snapshot->sandbox_id);
		if (job_is_stopping(job) || job->runner->parked)
			return error_set(err, ERR_UNAVAILABLE, "the server is stopping");
		notifier_wait(executor->notifier, mark, deadline_in(SNAPSHOT_LOOKED_AT_EVERY));
	}
}

/* Leaves the job's transaction open. */
static int inherit_from(struct job *job, const struct snapshot *snapshot,
			struct node_source *source, struct error *err)
{
	struct sandbox *sandbox = &job->sandbox;
	bool is_fork = snapshot->tier == TIER_FORK;
	/* What was queued for the parent before the fork counts for its children. */
	if (is_fork) {
		json_replace(&sandbox->metadata, snapshot->metadata);
		json_replace(&sandbox->network_policy, snapshot->network_policy);
		json_replace(&sandbox->idle_policy, snapshot->idle_policy);
		sandbox->resolved.disk_mib = snapshot->size.disk_mib;
	}
	/* In a cluster, these are in the bucket. A fork's child goes on from its parent's last. */
	if (!is_fork && !snapshot->is_local)
		text_copy(sandbox->last_archive, snapshot->id);
	source->snapshot = job->operation->snapshot_id;
	source->traffic = json_get_text(sandbox->replay, "snapshot");
	/* A diff looks at a checkpoint's files, which its processes would go on changing. */
	source->only_disk = snapshot->tier == TIER_RECORDING && sandbox->kind == SANDBOX_OF_BUILD;
	source->is_fresh = (is_fork && snapshot->created_at > job->executor->started_at) ||
			   images_is_verified(job->executor->images, snapshot->id);
	if (transaction_begin(&job->transaction, job->db, LAZY, sandbox->id, err) < 0)
		return -1;
	if (!snapshot->has_memory || source->only_disk)
		return 0;
	return session_copy_open(job->db, snapshot->id, sandbox->id, err);
}

static int abandon_child(struct job *job, const struct snapshot *failed, struct error *err)
{
	if (job->node->ops->change(job->node, job->sandbox.id, NODE_DESTROY, err) < 0)
		return -1;
	job->sandbox.state = SANDBOX_DELETED;
	struct error failure;
	error_set(&failure, ERR_PRECONDITION, "the fork has failed: %s", failed->failure);
	return job_finish(job, &failure, err);
}

static int fetch_sources(struct job *job, const struct node_source *source, struct error *failure)
{
	struct handoff *handoff = job->handoff;
	const struct node_source of_traffic = { .snapshot = source->traffic };
	if (source->traffic && handoff->ops->fetch_source(handoff, &of_traffic, failure) < 0)
		return -1;
	return handoff->ops->fetch_source(handoff, source, failure);
}

static int run_create(struct job *job, struct error *err)
{
	struct sandbox *sandbox = &job->sandbox;
	scoped(variant) variant = { 0 };
	if (variant_find(job->db, sandbox->template_digest.hex, &variant, err) < 0)
		return -1;
	struct node_source source = { variant.image.hex, vm_size_of(&sandbox->resolved) };
	source.defers_init = sandbox->kind == SANDBOX_OF_BUILD;
	if (job->operation->snapshot_id[0]) {
		scoped(snapshot) snapshot = { 0 };
		if (await_snapshot(job, &snapshot, err) < 0)
			return -1;
		if (snapshot.state == SNAPSHOT_FAILED)
			return abandon_child(job, &snapshot, err);
		if (inherit_from(job, &snapshot, &source, err) < 0)
			return -1;
	}
	if (job_begin(job, err) < 0)
		return -1;

	struct error failure;
	if (fetch_sources(job, &source, &failure) < 0 ||
	    job->node->ops->create(job->node, sandbox->id, &source, &failure) < 0)
		return finish_after_failure(job, &failure, err);
	if (text_equal(source.snapshot, variant.snapshot_id))
		images_note_verified(job->executor->images, source.snapshot);
	job_try_grow(job); /* a fork's parent may not have run since its resize */
	return finish_after_success(job, err);
}

static int run_change(struct job *job, const struct transition *transition, struct error *err)
{
	struct error failure;
	if (transition->verb == VERB_DELETE) /* there is no need to fetch it first */
		job->sandbox.archive[0] = 0;
	if (transition->verb == VERB_START)
		job->sandbox.resolved = resources_after_start(&job->sandbox);
	if (job->handoff->ops->take_over(job->handoff, job, &failure) < 0)
		return job_finish(job, &failure, err);
	job->sandbox.state = transition->via;
	if (job_begin(job, err) < 0)
		return -1;
	if (job_change(job, transition->change, &failure) < 0)
		return finish_after_failure(job, &failure, err);
	return finish_after_success(job, err);
}

/* The start of a restart finds the sandbox running only if the stop before it has failed. */
static int finish_at_goal(struct job *job, struct error *err)
{
	if (job->operation->verb != VERB_START)
		return job_finish(job, NULL, err);
	json_auto_t *arguments = operation_arguments(job->db, job->operation->id, err);
	if (!arguments)
		return -1;
	if (!json_get_bool(arguments, "restart"))
		return job_finish(job, NULL, err);
	struct error failure;
	error_set(&failure, ERR_PRECONDITION,
		  "it did not stop, and so has its old size; its events say why");
	return job_finish(job, &failure, err);
}

int run_transition(struct job *job, struct error *err)
{
	enum verb verb = job->operation->verb;
	if (job->sandbox.state == verb_goal(verb))
		return finish_at_goal(job, err);
	const struct transition *transition = transition_for(verb, job->sandbox.state);
	if (!transition) {
		struct error failure;
		job_refuse_state(job, &failure);
		return job_finish(job, &failure, err);
	}
	if (verb == VERB_CREATE)
		return run_create(job, err);
	return run_change(job, transition, err);
}
