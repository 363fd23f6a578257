/* An API server's care for what has no live node. It never starts a sandbox anew: one that was not
 * in the bucket may still run where it was, and so stays that node's until an operator says
 * otherwise. */
#include "base/log.h"
#include "control/cluster.h"
#include "control/garbage.h"
#include "control/news.h"
#include "control/queue.h"
#include "store/builds.h"
#include "store/snapshots.h"

#define SLOW_ROUND_EVERY 10 /* rounds */
#define SWEPT_AT_LEAST_EVERY MINUTES(10)

struct orphan {
	struct control *control;
	struct transaction transaction;
	struct sandbox sandbox;
	struct records queue;
	bool is_changed;
};

static void orphan_clear(struct orphan *orphan)
{
	transaction_clear(&orphan->transaction);
	sandbox_clear(&orphan->sandbox);
	records_clear(&orphan->queue);
}

static int end_operation(struct orphan *orphan, struct operation *operation,
			 const struct error *failure, struct error *err)
{
	operation_end(operation, orphan->sandbox.state, failure);
	operation->started_at =
		operation->started_at ? operation->started_at : operation->completed_at;
	orphan->is_changed = true;
	if (operation_put(orphan->control->db, operation, err) < 0)
		return -1;
	return operation->snapshot_id[0]
		       ? snapshot_fail_unless_taken(orphan->control->db, operation->snapshot_id,
						    operation->sandbox_id, err)
		       : 0;
}

/* The wake that a departing node has left for a sandbox stays, for whichever node can take it. */
static int end_queue(struct orphan *orphan, const struct error *failure, struct error *err)
{
	bool is_deleted = orphan->sandbox.state == SANDBOX_DELETED;
	for (size_t i = 0; i < orphan->queue.count; i++) {
		struct operation *operation = (struct operation *)orphan->queue.items + i;
		if (!is_deleted && orphan->sandbox.parcel[0] && operation->automatic &&
		    operation->verb == VERB_WAKE)
			continue;
		if (end_operation(orphan, operation,
				  is_deleted && operation->verb == VERB_DELETE ? NULL : failure,
				  err) < 0)
			return -1;
	}
	return 0;
}

static int mark_as_lost(struct orphan *orphan, struct error *err)
{
	struct error why;
	struct operation event = operation_new(&orphan->sandbox, VERB_MONITOR);
	error_set(&why, ERR_INTERNAL, "it was %s and is now failed: its node is lost",
		  sandbox_state_names[orphan->sandbox.state]);
	orphan->sandbox.state = SANDBOX_FAILED;
	reason_set(&orphan->sandbox, REASON_NODE_LOST);
	event.automatic = true;
	if (operation_next_place(orphan->control->db, event.sandbox_id, &event.place, err) < 0)
		return -1;
	return end_operation(orphan, &event, &why, err);
}

/* Returns 1 if a node has been found, or else 0 with the reason. */
static int find_heir(struct orphan *orphan, struct error *why_not, struct error *err)
{
	struct sandbox *sandbox = &orphan->sandbox;
	struct need need = need_of(sandbox, orphan->queue.count);
	scoped(snapshot) snapshot = { 0 };
	struct shortlist nodes;
	const struct operation *rollback = queue_find(&orphan->queue, VERB_ROLLBACK);
	if (!sandbox->parcel[0] &&
	    (sandbox->node_id[0] || !rollback || sandbox->state != SANDBOX_FAILED)) {
		error_set(why_not, ERR_PRECONDITION,
			  "its node is lost; it can be rolled back to a snapshot%s",
			  sandbox->node_id[0] ? " once that node has been removed" : "");
		return 0;
	}
	if (!sandbox->parcel[0] &&
	    snapshot_find(orphan->control->db, rollback->snapshot_id, &snapshot, err) < 0)
		return -1;
	if (snapshot.has_memory)
		text_copy(need.platform, snapshot.platform);
	if (fleet_choose(orphan->control, &need, &nodes, why_not) < 0)
		return 0;
	text_copy(sandbox->node_id, nodes.ids[0].text);
	return orphan->is_changed = true;
}

static int decide(struct orphan *orphan, struct error *err)
{
	struct sandbox *sandbox = &orphan->sandbox;
	struct error why_not;
	if (queue_find(&orphan->queue, VERB_DELETE) ||
	    text_after(sandbox->parent_id, BUILD_PREFIX)) {
		sandbox->state = SANDBOX_DELETED;
		orphan->is_changed = true;
		error_set(&why_not, ERR_PRECONDITION, "its node is lost");
		return end_queue(orphan, &why_not, err);
	}
	int found = find_heir(orphan, &why_not, err);
	if (found)
		return lesser(found, 0);
	if (!sandbox->parcel[0] && sandbox->state != SANDBOX_FAILED &&
	    mark_as_lost(orphan, err) < 0)
		return -1;
	return end_queue(orphan, &why_not, err);
}

/* Returns 1 if it is an orphan. */
static int examine(struct orphan *orphan, const char *sandbox_id, struct error *err)
{
	struct db *db = orphan->control->db;
	scoped(member) node = { 0 };
	if (transaction_begin(&orphan->transaction, db, DURABLE, err) < 0 ||
	    sandbox_find(db, sandbox_id, &orphan->sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	if (member_find(db, orphan->sandbox.node_id, &node, err) < 0 ? err->kind != ERR_NOT_FOUND
								     : !node.is_lost)
		return node.id[0] ? 0 : -1;
	return operation_list_unfinished(db, sandbox_id, &orphan->queue, err) < 0 ? -1 : 1;
}

int orphan_settle(struct control *control, const char *sandbox_id, struct error *err)
{
	scoped(orphan) orphan = { control };
	int is_orphan = fleet_refresh(control, err) < 0 ? -1 : examine(&orphan, sandbox_id, err);
	if (is_orphan < 0 || (is_orphan && decide(&orphan, err) < 0) ||
	    (orphan.is_changed && (sandbox_record(control->db, &orphan.sandbox, err) < 0 ||
				   transaction_commit(&orphan.transaction, err) < 0)))
		return -1;
	if (orphan.is_changed)
		news_announce(control, sandbox_id);
	if (orphan.sandbox.state == SANDBOX_DELETED)
		garbage_collect_soon(control);
	else if (orphan.sandbox.node_id[0])
		members_tell(control, orphan.sandbox.node_id, NOTICE_QUEUED, sandbox_id);
	return 0;
}

/* After the database has been away every lease has run out, so the nodes get a whole one to return.
 */
static int expire_leases(struct control *control, bool *has_lost_any, struct error *err)
{
	const struct cluster *cluster = control->cluster;
	int64_t lease_ms = cluster->settings->lease_ms;
	scoped(strings) names = { 0 };
	if (!cluster->steady_since || now_ms() - cluster->steady_since < lease_ms ||
	    now_ms() - cluster->renewed_at > lease_ms / 2)
		return 0;
	if (members_expire(control->db, lease_ms, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		log_warning("the node %s is lost", names.items[i]);
	if (names.count) {
		fleet_forget(control);
		members_tell(control, API_SERVERS, NOTICE_NODES, "");
	}
	*has_lost_any = names.count;
	return 0;
}

static int reap(struct control *control, bool is_thorough, struct error *err)
{
	scoped(strings) ids = { 0 };
	bool has_lost_any = false;
	if (expire_leases(control, &has_lost_any, err) < 0 ||
	    orphans_list(control->db, is_thorough || has_lost_any, &ids, err) < 0 ||
	    ((is_thorough || has_lost_any) && orphans_fail_work(control->db, err) < 0))
		return -1;
	for (size_t i = 0; i < ids.count; i++)
		if (orphan_settle(control, ids.items[i], err) < 0)
			return error_wrap(err, "%s", ids.items[i]);
	return 0;
}

static void reap_forever(void *arg)
{
	struct control *control = arg;
	struct cluster *cluster = control->cluster;
	for (uint64_t rounds = 0, forgotten = 0;; rounds++) {
		struct error err;
		bool is_thorough =
			rounds % SLOW_ROUND_EVERY == 0 || forgotten != cluster->nodes_forgotten;
		forgotten = cluster->nodes_forgotten;
		if (reap(control, is_thorough, &err) < 0 && err.kind != ERR_UNAVAILABLE)
			log_error("look after lost nodes: %s", err.text);
		round_await(&cluster->reaping, cluster->settings->lease_ms / RENEWALS_PER_LEASE);
	}
}

static void sweep_forever(void *arg)
{
	struct control *control = arg;
	int64_t grace_ms = control->cluster->settings->sweep_after_ms;
	while (fiber_sleep(lesser(grace_ms, SWEPT_AT_LEAST_EVERY))) {
		scoped(strings) kept = { 0 };
		struct error err;
		if (parcels_list_known(control->db, &kept, &err) < 0 ||
		    depot_sweep(control->cluster->depot, &kept, grace_ms, &err) < 0)
			log_warning("sweep the bucket: %s", err.text);
	}
}

int reaper_start(struct control *control, struct error *err)
{
	return fiber_spawn(reap_forever, control, err) < 0
		       ? -1
		       : fiber_spawn(sweep_forever, control, err);
}
