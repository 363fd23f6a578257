#include "cluster/node_handoff.h"

#include <errno.h>

#include "base/fiber.h"
#include "base/log.h"
#include "cluster/checkpoint_upload.h"
#include "control/accounts/quotas.h"
#include "control/common/limits.h"
#include "control/sandboxes/execution/job.h"
#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/queue.h"

#define READINESS_LOOKED_AT_EVERY 100

static struct node_handoff *own_of(struct handoff *handoff)
{
	return container_of(handoff, struct node_handoff, handoff);
}

static int check_accepting(struct handoff *handoff, struct error *err)
{
	struct node_handoff *own = own_of(handoff);
	if (own->self->is_draining || runners_are_draining(own->runners))
		return error_set(err, ERR_CAPACITY, "the node is draining");
	if (own->self->is_cordoned)
		return error_set(err, ERR_CAPACITY, "the node is cordoned");
	return 0;
}

static int check_room_to_restart(struct handoff *handoff, const struct sandbox *sandbox,
				 const struct vm_size *size, struct error *err)
{
	return fleet_check_room_to_restart(own_of(handoff)->fleet, sandbox, size, err);
}

/* The commit may have been made all the same, which the sandbox's runner finds out. */
static void abandon_create(struct handoff *handoff, const char *sandbox_id)
{
	runners_kick(own_of(handoff)->runners, sandbox_id);
}

static int get_files(struct remote_store *remote, const char *image, const char *snapshot,
		     struct error *err)
{
	if (image && remote_store_get_image(remote, image, err) < 0)
		return -1;
	if (snapshot && remote_store_get_snapshot(remote, snapshot, err) < 0)
		return -1;
	return 0;
}

/* A pool that was asked for has its files fetched. One by demand has them already. */
static bool prepare_spare(struct handoff *handoff, const struct spare_order *order)
{
	struct node_handoff *own = own_of(handoff);
	const char *snapshot = order->snapshot[0] ? order->snapshot : NULL;
	if (order->is_optional || !inventory_has_shared_seed(own->inventory))
		return remote_store_has_image(order->image.hex) &&
		       (!snapshot || remote_store_has_snapshot(snapshot));
	struct error err;
	if (get_files(own->remote, order->image.hex, snapshot, &err) == 0)
		return true;
	log_warning("fetch the template of a warm pool: %s", err.text);
	return false;
}

static int check_held(struct handoff *handoff, const struct job *job, struct error *err)
{
	const struct sandbox *sandbox = &job->sandbox;
	if (!sandbox->id[0])
		return 0;
	int64_t is_held;
	if (sandbox_is_held(job->db, sandbox->id, handoff->node_id, sandbox->updated_at, &is_held,
			    err) < 0)
		return -1;
	if (!is_held)
		return error_set(err, ERR_UNAVAILABLE, "this node was lost for a while");
	return 0;
}

/* Whether what is here has been deleted, or lives on elsewhere. Neither holds for a sandbox that a
 * restored database has never heard of, or whose only disk was on a node that has been removed. */
static int is_dispensable(const struct job *job, bool *answer, struct error *err)
{
	if (job->sandbox.id[0]) {
		*answer = job->sandbox.node_id[0] || job->sandbox.archive[0];
		return 0;
	}
	struct operation last;
	*answer = operation_find_last(job->db, job->runner->sandbox_id, &last, err) == 0;
	if (!*answer && err->kind != ERR_NOT_FOUND)
		return -1;
	return 0;
}

static int disown(struct handoff *handoff, struct job *job, struct error *err)
{
	const char *id = job->runner->sandbox_id;
	if (job->sandbox.node_id[0])
		notice_send(own_of(handoff)->notices, job->sandbox.node_id, NOTIFY_QUEUED, id);
	bool may_go;
	if (is_dispensable(job, &may_go, err) < 0 ||
	    job->node->ops->change(job->node, id, may_go ? NODE_DESTROY : NODE_SET_ASIDE, err) < 0)
		return -1;
	egress_contexts_forget(job->executor->egress, id);
	return 0;
}

static int begin(struct job *job, struct error *err)
{
	return transaction_begin(&job->transaction, job->db, DURABLE, job->sandbox.id, err);
}

static int commit(struct job *job, struct error *err)
{
	if (check_held(job->handoff, job, err) < 0 ||
	    sandbox_record(job->db, &job->sandbox, err) < 0)
		return -1;
	if (job->operation && operation_put(job->db, job->operation, err) < 0)
		return -1;
	if (transaction_commit(&job->transaction, err) < 0)
		return -1;
	notifier_announce(job->executor->notifier, job->sandbox.id);
	return 0;
}

/* A fork's children wait here for their parent, and a build needs its sandbox beside it. */
static bool must_stay(const struct job *job, const struct records *queue)
{
	return queue_find(queue, VERB_FORK) || job->sandbox.kind == SANDBOX_OF_BUILD;
}

static bool has_room(const struct node_handoff *own, const struct sandbox *sandbox)
{
	json_auto_t *report = report_write(own->reporter);
	struct vm_size size = vm_size_of(&sandbox->resolved);
	return !json_object_size(report) || report_has_room(report, &size);
}

static bool is_to_run(const struct job *job)
{
	return job->operation && verb_goal(job->operation->verb) == SANDBOX_RUNNING;
}

/* A resize may have taken a stopped sandbox past this node's ceilings. */
static bool is_too_large(const struct node_handoff *own, const struct sandbox *sandbox)
{
	json_auto_t *report = report_write(own->reporter);
	struct vm_size size = vm_size_of(&sandbox->resolved);
	return sandbox->state == SANDBOX_STOPPED && !report_allows(report, &size);
}

static bool should_leave(const struct node_handoff *own, const struct job *job,
			 const struct records *queue)
{
	const struct operation *next = job->operation;
	if (!job->sandbox.archive[0] || must_stay(job, queue))
		return false;
	if (next && next->verb == VERB_DELETE)
		return false;
	if (own->self->is_draining)
		return true;
	/* Only once for lack of room, since two full nodes may each think that the other has some.
	 */
	if (!is_to_run(job) || next->attempts)
		return false;
	return !has_room(own, &job->sandbox) || is_too_large(own, &job->sandbox);
}

/* One upload is one step of the runner, so that a delete need not wait for them all. */
static enum handoff_outcome store_checkpoint(struct node_handoff *own, struct job *job,
					     const struct checkpoint_upload *upload)
{
	struct error failure;
	if (checkpoint_upload_run(job->db, own->remote, job->sandbox.id, upload, &failure) < 0) {
		log_warning("%s: %s", job->sandbox.id, failure.text);
		return HANDOFF_KEPT;
	}
	job->runner->kicked = true;
	return HANDOFF_UNDER_WAY;
}

static enum handoff_outcome pass_on(struct handoff *handoff, struct job *job,
				    const struct records *queue, struct error *err)
{
	struct node_handoff *own = own_of(handoff);
	if (!should_leave(own, job, queue))
		return HANDOFF_KEPT;
	struct need need;
	if (fleet_find_need(own->fleet, &job->sandbox, is_to_run(job), &need, err) < 0)
		return HANDOFF_FAILED;
	if (text_equal(own->planned->sandbox.text, job->sandbox.id))
		need.prefers = own->planned->node.text;
	need.insists_on_room = true;
	struct shortlist nodes;
	if (fleet_choose(own->fleet, &need, &nodes, err) < 0)
		return err->kind == ERR_CAPACITY ? HANDOFF_KEPT : HANDOFF_FAILED;

	/* Only a drain is worth the upload of a sandbox's checkpoints. */
	struct checkpoint_upload checkpoint;
	if (checkpoint_upload_find(job->db, job->sandbox.id, &checkpoint, err) < 0)
		return HANDOFF_FAILED;
	if (checkpoint.id.text[0] && !own->self->is_draining)
		return HANDOFF_KEPT;
	if (checkpoint.id.text[0])
		return store_checkpoint(own, job, &checkpoint);

	scoped(records) latest = { 0 };
	if (begin(job, err) < 0 ||
	    operation_list_unfinished(job->db, job->sandbox.id, &latest, err) < 0)
		return HANDOFF_FAILED;
	if (must_stay(job, &latest)) {
		transaction_clear(&job->transaction);
		return HANDOFF_KEPT;
	}
	if (job->operation)
		job->operation->attempts++;
	text_copy(job->sandbox.node_id, nodes.ids[0].text);
	if (commit(job, err) < 0)
		return HANDOFF_FAILED;
	log_info("%s: moved to %s", job->sandbox.id, job->sandbox.node_id);
	if (disown(handoff, job, err) < 0)
		return HANDOFF_FAILED;
	return HANDOFF_MOVED;
}

static int blame_bucket(struct error *failure, const char *doing)
{
	if (failure->kind == ERR_UNAVAILABLE || failure->kind == ERR_TIMEOUT)
		failure->is_transient = true;
	return error_wrap(failure, "%s", doing);
}

/* A node that starts sweeps away the files that none of its machines needs yet. */
static void await_readiness(struct node *node)
{
	for (;;) {
		struct node_info info;
		node->ops->describe(node, &info);
		if (info.ready)
			return;
		fiber_sleep(READINESS_LOOKED_AT_EVERY);
	}
}

static int fetch_source(struct handoff *handoff, const struct node_source *source,
			struct error *failure)
{
	struct node_handoff *own = own_of(handoff);
	await_readiness(own->node);
	if (get_files(own->remote, source->image, source->snapshot, failure) < 0)
		return blame_bucket(failure, "fetch it from the bucket");
	if (source->image)
		inventory_add(own->inventory, source->image);
	return 0;
}

static int fetch(struct handoff *handoff, const struct job *job, struct error *failure)
{
	struct node_handoff *own = own_of(handoff);
	const struct sandbox *sandbox = &job->sandbox;
	if (!sandbox->archive[0])
		return 0;
	await_readiness(own->node);
	if (remote_store_get_machine(own->remote, sandbox->id, sandbox->archive, failure) < 0)
		return blame_bucket(failure, "fetch it from the bucket");
	return 0;
}

/* A refusal that came later would cost the archive, and so a new upload. */
static int check_admission(const struct node_handoff *own, const struct job *job,
			   struct error *failure)
{
	const struct sandbox *sandbox = &job->sandbox;
	if (!job_has_quota(job) && quotas_check_ahead(job->db, sandbox, failure) < 0) {
		failure->is_transient = true;
		return -1;
	}
	if (has_room(own, sandbox))
		return 0;
	error_set(failure, ERR_CAPACITY, "no node of its platform has room for it");
	failure->errnum = ENOMEM;
	if (!reclaimer_make_room(job->executor->reclaimer, &sandbox->resolved, failure))
		return -1;
	return has_room(own, sandbox) ? 0 : -1;
}

static int take_over(struct handoff *handoff, struct job *job, struct error *failure)
{
	if (!job->sandbox.archive[0])
		return 0;
	if (is_to_run(job) && check_admission(own_of(handoff), job, failure) < 0)
		return -1;
	if (fetch(handoff, job, failure) < 0)
		return -1;
	text_copy(job->sandbox.last_archive, job->sandbox.archive);
	job->sandbox.archive[0] = 0;
	job->must_be_durable = true;
	return 0;
}

static bool is_at_rest(const struct node_handoff *own, const struct sandbox *sandbox)
{
	if (sandbox->state != SANDBOX_FAILED)
		return sandbox->state == SANDBOX_SUSPENDED || sandbox->state == SANDBOX_STOPPED;
	/* A failed sandbox's disk is worth the upload only if it has to leave. */
	if (!own->self->is_draining)
		return false;
	struct node_report report;
	if (own->node->ops->inspect(own->node, sandbox->id, &report, &(struct error){ 0 }) < 0)
		return false;
	return report.state == NODE_STOPPED || report.state == NODE_GIVEN_UP;
}

static int archive(struct handoff *handoff, struct job *job, struct error *failure)
{
	struct node_handoff *own = own_of(handoff);
	if (job->sandbox.archive[0] || !is_at_rest(own, &job->sandbox))
		return 0;
	struct id name;
	if (remote_store_put_machine(own->remote, job->sandbox.id, job->sandbox.last_archive, &name,
				     failure) < 0)
		return blame_bucket(failure, "store it in the bucket");
	text_copy(job->sandbox.archive, name.text);
	text_copy(job->sandbox.last_archive, name.text);
	ticker_hasten(own->tidying); /* the last reference is of no more use */
	return 0;
}

static int archive_snapshot(struct handoff *handoff, struct job *job, const char *snapshot_id,
			    struct error *failure)
{
	struct node_handoff *own = own_of(handoff);
	struct sandbox *sandbox = &job->sandbox;
	if (remote_store_put_snapshot(own->remote, snapshot_id, sandbox->last_archive, failure) <
	    0) {
		own->node->ops->drop_snapshot(own->node, snapshot_id, &(struct error){ 0 });
		return blame_bucket(failure, "store it in the bucket");
	}
	text_copy(sandbox->last_archive, snapshot_id);
	struct error err; /* without the reference, only the next archive may be larger */
	if (remote_store_keep_reference(own->remote, snapshot_id, sandbox->id, &err) < 0)
		log_warning("%s: %s", sandbox->id, err.text);
	return 0;
}

static int catch_up(struct handoff *handoff, struct job *job, struct error *err)
{
	if (job->sandbox.archive[0])
		return 0;
	struct error failure;
	if (archive(handoff, job, &failure) < 0) /* the reconciler comes back to it */
		log_warning("%s: %s", job->sandbox.id, failure.text);
	if (!job->sandbox.archive[0])
		return 0;
	if (own_of(handoff)->self->is_draining) /* the next step passes it on */
		job->runner->kicked = true;
	if (begin(job, err) < 0)
		return -1;
	return commit(job, err);
}

struct handoff node_handoff_of(const struct member *self)
{
	static const struct handoff_ops ops = {
		.check_accepting = check_accepting,
		.check_room_to_restart = check_room_to_restart,
		.abandon_create = abandon_create,
		.prepare_spare = prepare_spare,
		.check_held = check_held,
		.disown = disown,
		.pass_on = pass_on,
		.fetch_source = fetch_source,
		.fetch = fetch,
		.take_over = take_over,
		.archive = archive,
		.archive_snapshot = archive_snapshot,
		.catch_up = catch_up,
	};
	return (struct handoff){ &ops, self->id, "the sandbox has moved to another node" };
}
