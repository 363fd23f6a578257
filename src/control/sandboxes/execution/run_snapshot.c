#include "control/sandboxes/execution/run_snapshot.h"

#include "base/clock.h"
#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/recording/inputs.h"
#include "control/sandboxes/snapshots.h"
#include "store/tables/egress/secrets.h"

#define EPHEMERAL_KEPT 16
#define CHILDREN_LOOKED_AT_EVERY SECONDS(1)

/* Whether an operation has failed so far, and why. */
struct outcome {
	bool has_failed;
	struct error failure;
};

/* How many of a sandbox's snapshots of this tier stay; 0 for all. */
static int64_t kept_of(const struct sandbox *sandbox, enum snapshot_tier tier)
{
	switch (tier) {
	case TIER_CHECKPOINT:
		return 1;
	case TIER_EPHEMERAL:
		return EPHEMERAL_KEPT;
	case TIER_PERIODIC:
		return json_get_int(sandbox->snapshot_schedule, "keep");
	default:
		return 0;
	}
}

static int prune(struct job *job, const struct snapshot *newest, struct error *err)
{
	int64_t kept = kept_of(&job->sandbox, newest->tier);
	if (!kept)
		return 0;
	return snapshot_mark_old_deleted(job->db, job->sandbox.id, newest->tier, newest->id, kept,
					 err);
}

/* Gives a fork's children what they get beyond its files: their metadata and policy, and its
 * secrets. */
static int endow_children(struct job *job, struct snapshot *snapshot, struct error *err)
{
	json_auto_t *arguments = operation_arguments(job->db, job->operation->id, err);
	if (!arguments)
		return -1;
	json_t *metadata = json_object_get(arguments, "metadata");
	if (metadata)
		json_replace(&snapshot->metadata, metadata);
	json_t *read_only = json_object_get(arguments, "read_only");
	if (read_only) {
		json_auto_t *policy = policies_made_read_only(snapshot->network_policy, read_only);
		json_replace(&snapshot->network_policy, policy);
	}
	return secret_copy_to_forks(job->db, job->sandbox.id, snapshot->id, err);
}

/* Reads the snapshot's row afresh, since it may have been deleted meanwhile. Leaves the job's
 * transaction open. */
static int record_outcome(struct job *job, const struct snapshot_report *report,
			  const struct outcome *outcome, struct error *err)
{
	scoped(snapshot) snapshot = { 0 };
	if (transaction_begin(&job->transaction, job->db, DURABLE, job->sandbox.id, err) < 0 ||
	    snapshot_find(job->db, job->operation->snapshot_id, &snapshot, err) < 0)
		return -1;
	snapshot_describe_sandbox(&snapshot, &job->sandbox);
	if (outcome->has_failed) {
		snapshot.state = SNAPSHOT_FAILED;
		text_copy(snapshot.failure, outcome->failure.text);
	} else {
		snapshot.state = SNAPSHOT_READY;
		snapshot.failure[0] = 0;
		snapshot.has_memory = report->has_memory;
		snapshot.size_bytes = (int64_t)report->size_bytes;
		snapshot.paused_ms = report->paused_ms;
	}
	if (snapshot.tier == TIER_FORK && endow_children(job, &snapshot, err) < 0)
		return -1;
	if (snapshot_put(job->db, &snapshot, err) < 0 ||
	    session_copy_open(job->db, job->sandbox.id, snapshot.id, err) < 0)
		return -1;
	return prune(job, &snapshot, err);
}

/* A fork's children were given their room and their quota when it was queued. */
static int check_size_of_fork(const struct snapshot *queued, const struct sandbox *parent,
			      struct error *failure)
{
	if (queued->size.vcpu == parent->resolved.vcpu &&
	    queued->size.memory_mib == parent->resolved.memory_mib)
		return 0;
	return error_set(failure, ERR_PRECONDITION,
			 "the sandbox's size has changed since the fork was asked for; ask again");
}

static void note_saved(void *context)
{
	const struct job *job = context;
	checkpoints_note_saved(job->executor->checkpoints, job->sandbox.id,
			       job->operation->snapshot_id);
}

/* In a cluster a checkpoint stays on its node until its sandbox leaves that, since an upload for
 * each command would take far longer than most commands. */
static int capture_checkpoint(struct job *job, struct snapshot_order *order,
			      struct snapshot_report *report, struct error *failure)
{
	scoped(buffer) fields = { 0 }, sealed = { 0 };
	field_put_text(&fields, IF_SNAPSHOT, order->id);
	input_seal(job->db, INPUT_MARK, buffer_bytes(&fields), &sealed);
	const struct input_record mark = { INPUT_MARK, buffer_bytes(&sealed) };
	order->mark = &mark;
	order->on_saved = note_saved;
	order->context = job;
	int result = job->node->ops->snapshot(job->node, job->sandbox.id, order, report, failure);
	order->mark = NULL;
	return result;
}

static int capture(struct job *job, const struct snapshot *snapshot, struct snapshot_report *report,
		   struct error *failure)
{
	if (!transition_for(job->operation->verb, job->sandbox.state))
		return job_refuse_state(job, failure);
	if (snapshot->tier == TIER_FORK && check_size_of_fork(snapshot, &job->sandbox, failure) < 0)
		return -1;
	struct snapshot_order order = { snapshot->id, snapshot->has_memory,
					job_began_running(job) };
	if (job->handoff->ops->fetch(job->handoff, job, failure) < 0)
		return -1;
	if (snapshot->tier == TIER_RECORDING)
		return capture_checkpoint(job, &order, report, failure);
	if (job->node->ops->snapshot(job->node, job->sandbox.id, &order, report, failure) < 0)
		return -1;
	if (snapshot->tier == TIER_FORK) /* its children start on this node */
		return 0;
	return job->handoff->ops->archive_snapshot(job->handoff, job, snapshot->id, failure);
}

/* Open commands are copied to the snapshot before as well as after, since one may end meanwhile. */
static int take_snapshot(struct job *job, const struct snapshot *snapshot, struct outcome *outcome,
			 struct error *err)
{
	/* Durable, or a power cut could leave a snapshot's files without its row. */
	if (transaction_begin(&job->transaction, job->db, DURABLE, job->sandbox.id, err) < 0 ||
	    session_copy_open(job->db, job->sandbox.id, snapshot->id, err) < 0 ||
	    job_begin(job, err) < 0)
		return -1;
	struct snapshot_report report = { 0 };
	outcome->has_failed = capture(job, snapshot, &report, &outcome->failure) < 0;
	if (outcome->has_failed && job_is_stopping(job))
		return error_set(err, ERR_UNAVAILABLE, "the server is stopping");
	if (job_observe(job, err) < 0)
		return -1;
	return record_outcome(job, &report, outcome, err);
}

static bool is_child(const json_t *arguments, const char *sandbox_id)
{
	const json_t *children = json_object_get(arguments, "children");
	for (size_t i = 0; i < json_array_size(children); i++)
		if (text_equal(json_string_value(json_array_get(children, i)), sandbox_id))
			return true;
	return false;
}

/* Notes the first child that has failed. `pending` gets one that is still being created, or "". */
static int look_at_children(struct job *job, const json_t *arguments, struct id *pending,
			    struct outcome *outcome, struct error *err)
{
	const char *source = json_get_text(arguments, "checkpoint") ?: job->operation->snapshot_id;
	scoped(records) found = { 0 };
	if (operation_list_creates_from(job->db, source, &found, err) < 0)
		return -1;
	const struct operation *creates = found.items;
	pending->text[0] = 0;
	for (size_t i = 0; i < found.count; i++) {
		if (!is_child(arguments,
			      creates[i].sandbox_id)) /* but of another fork at that step */
			continue;
		if (!creates[i].completed_at)
			text_copy(pending->text, creates[i].sandbox_id);
		if (creates[i].error_code[0] && !outcome->has_failed) {
			outcome->has_failed = true;
			error_set(&outcome->failure, ERR_INTERNAL, "the child %s did not start: %s",
				  creates[i].sandbox_id, creates[i].error_message);
		}
	}
	return 0;
}

static int await_children(struct job *job, struct outcome *outcome, struct error *err)
{
	struct notifier *notifier = job->executor->notifier;
	json_auto_t *arguments = operation_arguments(job->db, job->operation->id, err);
	if (!arguments)
		return -1;
	struct id awaited = { "" };
	for (;;) {
		struct change_mark mark = notifier_mark(notifier, awaited.text);
		struct id pending;
		if (look_at_children(job, arguments, &pending, outcome, err) < 0)
			return -1;
		/* In a drain the children wait for the next start, and the parent must be
		 * suspended. */
		if (!pending.text[0] || job_is_draining(job))
			return 0;
		if (text_equal(pending.text, awaited.text))
			notifier_wait(notifier, mark, deadline_in(CHILDREN_LOOKED_AT_EVERY));
		awaited = pending;
	}
}

int run_snapshot(struct job *job, struct error *err)
{
	scoped(snapshot) snapshot = { 0 };
	if (snapshot_find(job->db, job->operation->snapshot_id, &snapshot, err) < 0)
		return -1;
	/* An earlier try may have got as far as recording the snapshot. */
	struct outcome outcome = { .has_failed = snapshot.state == SNAPSHOT_FAILED };
	error_set(&outcome.failure, ERR_INTERNAL, "%s", snapshot.failure);
	if (snapshot.state == SNAPSHOT_CREATING && take_snapshot(job, &snapshot, &outcome, err) < 0)
		return -1;

	if (job->operation->verb == VERB_FORK) {
		if (job_record(job, DURABLE, err) < 0 || await_children(job, &outcome, err) < 0)
			return -1;
	}
	if (job_finish(job, outcome.has_failed ? &outcome.failure : NULL, err) < 0)
		return -1;
	if (snapshot.tier == TIER_RECORDING) {
		checkpoints_note_ended(job->executor->checkpoints, snapshot.id);
		thinner_request(job->executor->thinner, job->sandbox.id);
	}
	return 0;
}
