#include "control/custody.h"

#include <errno.h>

#include "base/log.h"
#include "control/cluster.h"
#include "control/lifecycle.h"
#include "control/news.h"
#include "control/queue.h"
#include "control/quotas.h"
#include "control/room.h"
#include "control/tenants.h"
#include "store/builds.h"

static struct cluster *cluster_of(const struct job *job)
{
	return job->runner->control->cluster;
}

int custody_check(struct job *job, struct error *err)
{
	int64_t is_held = true;
	if (cluster_of(job) && job->sandbox.id[0] &&
	    sandbox_is_held(job->db, job->sandbox.id, cluster_of(job)->self->id,
			    job->sandbox.updated_at, &is_held, err) < 0)
		return -1;
	return is_held ? 0 : error_set(err, ERR_UNAVAILABLE, "this node was lost for a while");
}

/* Whether what is here has been deleted, or lives on elsewhere. Neither holds for a sandbox that a
 * restored database has never heard of, or whose only disk was on a node that has been removed. */
static int is_dispensable(struct job *job, bool is_recorded, bool *answer, struct error *err)
{
	if (is_recorded) {
		*answer = job->sandbox.node_id[0] || job->sandbox.parcel[0];
		return 0;
	}
	struct operation last;
	*answer = operation_find_last(job->db, job->runner->sandbox_id, &last, err) == 0;
	return *answer || err->kind == ERR_NOT_FOUND ? 0 : -1;
}

int custody_disown(struct job *job, bool is_recorded, struct error *err)
{
	struct control *control = job->runner->control;
	const char *id = job->runner->sandbox_id;
	if (control_is(control, ROLE_API) && is_recorded) {
		if (fleet_refresh(control, err) < 0)
			return -1;
		if (!fleet_live_node(control, job->sandbox.node_id))
			return orphan_settle(control, id, err);
	}
	if (is_recorded && job->sandbox.node_id[0])
		members_tell(control, job->sandbox.node_id, NOTICE_QUEUED, id);
	if (!control_is(control, ROLE_NODE))
		return 0;
	bool may_go;
	if (is_dispensable(job, is_recorded, &may_go, err) < 0 ||
	    job->node->ops->change(job->node, id, may_go ? NODE_DESTROY : NODE_SET_ASIDE, err) < 0)
		return -1;
	tenant_forget(control, id);
	return 0;
}

static int begin(struct job *job, struct error *err)
{
	return transaction_begin_about(&job->transaction, job->db, DURABLE, job->sandbox.id, err);
}

static int record_alone(struct job *job, struct error *err)
{
	if (custody_check(job, err) < 0 || sandbox_record(job->db, &job->sandbox, err) < 0 ||
	    (job->operation && operation_put(job->db, job->operation, err) < 0) ||
	    transaction_commit(&job->transaction, err) < 0)
		return -1;
	news_announce(job->runner->control, job->sandbox.id);
	return 0;
}

/* A fork's children wait here for their parent, and a build has its sandbox beside it. */
static bool is_tied(const struct job *job, const struct records *queue)
{
	return queue_find(queue, VERB_FORK) || text_after(job->sandbox.parent_id, BUILD_PREFIX);
}

static bool has_room(struct job *job)
{
	json_auto_t *report = report_write(job->runner->control);
	struct vm_size size = size_of(&job->sandbox.resolved);
	return !json_object_size(report) || report_has_room(report, &size);
}

int custody_pass_on(struct job *job, const struct records *queue, struct error *err)
{
	struct operation *next = job->operation;
	if (!job->sandbox.parcel[0] || is_tied(job, queue) || (next && next->verb == VERB_DELETE))
		return 0;
	bool is_to_run = next && verb_goal(next->verb) == SANDBOX_RUNNING;
	/* Only once for lack of room, since two full nodes may each think that the other has some.
	 */
	if (!cluster_of(job)->self->is_draining && (!is_to_run || next->attempts || has_room(job)))
		return 0;
	struct need need = need_of(&job->sandbox, is_to_run);
	struct shortlist nodes;
	need.insists_on_room = true;
	if (fleet_choose(job->runner->control, &need, &nodes, err) < 0)
		return err->kind == ERR_CAPACITY ? 0 : -1;
	scoped(records) latest = { 0 };
	if (begin(job, err) < 0 ||
	    operation_list_unfinished(job->db, job->sandbox.id, &latest, err) < 0)
		return -1;
	if (is_tied(job, &latest)) {
		transaction_clear(&job->transaction);
		return 0;
	}
	if (next)
		next->attempts++;
	text_copy(job->sandbox.node_id, nodes.ids[0].text);
	if (record_alone(job, err) < 0)
		return -1;
	log_info("%s: moved to %s", job->sandbox.id, job->sandbox.node_id);
	return custody_disown(job, true, err) < 0 ? -1 : 1;
}

static int blame_bucket(struct error *failure, const char *doing)
{
	if (failure->kind == ERR_UNAVAILABLE || failure->kind == ERR_TIMEOUT)
		failure->number = EAGAIN;
	return error_wrap(failure, "%s", doing);
}

/* A node that starts sweeps away the files that none of its machines needs yet. */
static void await_start(struct job *job)
{
	for (struct node_info node; job->node->ops->describe(job->node, &node), !node.ready;)
		fiber_sleep(100);
}

int custody_fetch_source(struct job *job, const struct node_source *source, struct error *failure)
{
	struct cluster *cluster = cluster_of(job);
	if (!cluster)
		return 0;
	await_start(job);
	if ((source->image && depot_get_image(cluster->depot, source->image, failure) < 0) ||
	    (source->snapshot && depot_get_snapshot(cluster->depot, source->snapshot, failure) < 0))
		return blame_bucket(failure, "fetch it from the bucket");
	if (source->image)
		report_note_image(cluster, source->image);
	return 0;
}

int custody_fetch(struct job *job, struct error *failure)
{
	const struct sandbox *sandbox = &job->sandbox;
	if (!sandbox->parcel[0])
		return 0;
	await_start(job);
	if (depot_get_machine(cluster_of(job)->depot, sandbox->id, sandbox->parcel, failure) < 0)
		return blame_bucket(failure, "fetch it from the bucket");
	return 0;
}

/* A refusal that came later would cost the parcel, and a new upload. */
static int check_admission(struct job *job, struct error *failure)
{
	if (!job_had_its_place(job) && quotas_foresee(job->db, &job->sandbox, failure) < 0) {
		failure->number = EAGAIN;
		return -1;
	}
	if (has_room(job))
		return 0;
	error_set(failure, ERR_CAPACITY, "no node of its platform has room for it");
	failure->number = ENOMEM;
	return room_make(job->runner->control, &job->sandbox.resolved, failure) && has_room(job)
		       ? 0
		       : -1;
}

int custody_take_up(struct job *job, struct error *failure)
{
	if (!job->sandbox.parcel[0])
		return 0;
	if ((verb_goal(job->operation->verb) == SANDBOX_RUNNING &&
	     check_admission(job, failure) < 0) ||
	    custody_fetch(job, failure) < 0)
		return -1;
	job->sandbox.parcel[0] = 0;
	job->must_be_durable = true;
	return 0;
}

static bool is_at_rest(struct job *job)
{
	struct node_report report;
	enum sandbox_state state = job->sandbox.state;
	if (state == SANDBOX_FAILED) /* its disk is worth the upload only if it has to leave */
		return cluster_of(job)->self->is_draining &&
		       job->node->ops->inspect(job->node, job->sandbox.id, &report,
					       &(struct error){ 0 }) == 0 &&
		       (report.state == NODE_STOPPED || report.state == NODE_GIVEN_UP);
	return state == SANDBOX_SUSPENDED || state == SANDBOX_STOPPED;
}

int custody_stow(struct job *job, struct error *failure)
{
	struct id parcel;
	if (!cluster_of(job) || job->sandbox.parcel[0] || !is_at_rest(job))
		return 0;
	if (depot_put_machine(cluster_of(job)->depot, job->sandbox.id, &parcel, failure) < 0)
		return blame_bucket(failure, "store it in the bucket");
	text_copy(job->sandbox.parcel, parcel.text);
	return 0;
}

int custody_store_snapshot(struct job *job, const char *snapshot_id, struct error *failure)
{
	if (!cluster_of(job) ||
	    depot_put_snapshot(cluster_of(job)->depot, snapshot_id, failure) == 0)
		return 0;
	job->node->ops->drop_snapshot(job->node, snapshot_id, &(struct error){ 0 });
	return blame_bucket(failure, "store it in the bucket");
}

int custody_tend(struct job *job, struct error *err)
{
	struct error failure;
	if (!cluster_of(job) || job->sandbox.parcel[0])
		return 0;
	if (job->sandbox.state == SANDBOX_RUNNING || job->sandbox.state == SANDBOX_PAUSED)
		tenant_note(job->runner->control, &job->sandbox);
	if (custody_stow(job, &failure) < 0) /* the keeper comes back to it */
		log_warning("%s: %s", job->sandbox.id, failure.text);
	if (!job->sandbox.parcel[0])
		return 0;
	job->operation = NULL;
	job->runner->kicked = cluster_of(job)->self->is_draining || job->runner->kicked;
	return begin(job, err) < 0 ? -1 : record_alone(job, err);
}
