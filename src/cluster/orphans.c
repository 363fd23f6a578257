#include "cluster/orphans.h"

#include "cluster/notices.h"
#include "control/sandboxes/operation_steps.h"
#include "control/sandboxes/queue.h"
#include "control/sandboxes/reasons.h"
#include "store/tables/history/checkpoints.h"

struct orphan {
	struct db *db;
	struct fleet *fleet;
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
	if (!operation->started_at)
		operation->started_at = operation->completed_at;
	if (!operation->first_state[0] && operation->verb != VERB_DELETE)
		text_copy(operation->first_state, operation->final_state);
	orphan->is_changed = true;
	if (operation_put(orphan->db, operation, err) < 0)
		return -1;
	scoped(step) step = { 0 };
	if (operation_note(orphan->db, &orphan->sandbox, operation, &step, err) < 0)
		return -1;
	if (!operation->snapshot_id[0])
		return 0;
	return snapshot_fail_unless_taken(orphan->db, operation->snapshot_id, operation->sandbox_id,
					  err);
}

static int end_queue(struct orphan *orphan, const struct error *failure, struct error *err)
{
	bool is_deleted = orphan->sandbox.state == SANDBOX_DELETED;
	bool may_still_wake = !is_deleted && orphan->sandbox.archive[0];
	struct operation *operations = orphan->queue.items;
	for (size_t i = 0; i < orphan->queue.count; i++) {
		struct operation *operation = &operations[i];
		/* The wake that a departing node has left stays, for whichever node can take it. */
		if (may_still_wake && operation->automatic && operation->verb == VERB_WAKE)
			continue;
		bool has_succeeded = is_deleted && operation->verb == VERB_DELETE;
		if (end_operation(orphan, operation, has_succeeded ? NULL : failure, err) < 0)
			return -1;
	}
	return 0;
}

static int mark_as_lost(struct orphan *orphan, struct error *err)
{
	struct error why;
	struct operation event = operation_new(&orphan->sandbox, VERB_MONITOR);
	const char *state_before = sandbox_state_names[orphan->sandbox.state];
	error_set(&why, ERR_INTERNAL, "it was %s and is now failed: its node is lost",
		  state_before);
	orphan->sandbox.state = SANDBOX_FAILED;
	reason_set(&orphan->sandbox, REASON_NODE_LOST);
	event.automatic = true;
	text_copy(event.first_state, state_before);
	if (operation_next_place(orphan->db, event.sandbox_id, &event.place, err) < 0)
		return -1;
	return end_operation(orphan, &event, &why, err);
}

static int give_up(struct orphan *orphan, const struct error *why, struct error *err)
{
	const struct sandbox *sandbox = &orphan->sandbox;
	if (!sandbox->archive[0] && sandbox->state != SANDBOX_FAILED &&
	    mark_as_lost(orphan, err) < 0)
		return -1;
	return end_queue(orphan, why, err);
}

static int move_or_give_up(struct orphan *orphan, const struct need *need, struct error *err)
{
	struct shortlist nodes;
	struct error why_not;
	if (fleet_choose(orphan->fleet, need, &nodes, &why_not) < 0)
		return give_up(orphan, &why_not, err);
	text_copy(orphan->sandbox.node_id, nodes.ids[0].text);
	orphan->is_changed = true;
	return checkpoint_delete_local(orphan->db, orphan->sandbox.id, err);
}

/* Without an archive, only a rollback can bring it back, and only once its node is removed. */
static int recover_by_rollback(struct orphan *orphan, struct need *need, struct error *err)
{
	const struct sandbox *sandbox = &orphan->sandbox;
	const struct operation *rollback = queue_find(&orphan->queue, VERB_ROLLBACK);
	if (sandbox->node_id[0] || !rollback || sandbox->state != SANDBOX_FAILED) {
		struct error why_not;
		error_set(&why_not, ERR_PRECONDITION,
			  "its node is lost; it can be rolled back to a snapshot%s",
			  sandbox->node_id[0] ? " once that node has been removed" : "");
		return give_up(orphan, &why_not, err);
	}
	scoped(snapshot) snapshot = { 0 };
	if (snapshot_find(orphan->db, rollback->snapshot_id, &snapshot, err) < 0)
		return -1;
	if (snapshot.has_memory)
		text_copy(need->platform, snapshot.platform);
	return move_or_give_up(orphan, need, err);
}

static int delete_orphan(struct orphan *orphan, struct error *err)
{
	orphan->sandbox.state = SANDBOX_DELETED;
	orphan->is_changed = true;
	struct error why;
	error_set(&why, ERR_PRECONDITION, "its node is lost");
	return end_queue(orphan, &why, err);
}

static int decide(struct orphan *orphan, struct error *err)
{
	const struct sandbox *sandbox = &orphan->sandbox;
	if (operation_list_unfinished(orphan->db, sandbox->id, &orphan->queue, err) < 0)
		return -1;
	if (queue_find(&orphan->queue, VERB_DELETE) || sandbox->kind == SANDBOX_OF_BUILD)
		return delete_orphan(orphan, err);
	struct need need;
	if (fleet_find_need(orphan->fleet, sandbox, orphan->queue.count, &need, err) < 0)
		return -1;
	if (sandbox->archive[0])
		return move_or_give_up(orphan, &need, err);
	return recover_by_rollback(orphan, &need, err);
}

/* Reads the sandbox and its node inside the transaction, since the node may have rejoined. */
static int examine(struct orphan *orphan, const char *sandbox_id, bool *is_orphan,
		   struct error *err)
{
	*is_orphan = false;
	if (transaction_begin(&orphan->transaction, orphan->db, DURABLE, sandbox_id, err) < 0)
		return -1;
	if (sandbox_find(orphan->db, sandbox_id, &orphan->sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	if (db_lock(orphan->db, orphan->sandbox.node_id, LOCK_SHARED, err) < 0)
		return -1;
	scoped(member) node = { 0 };
	if (member_find(orphan->db, orphan->sandbox.node_id, &node, err) < 0 &&
	    err->kind != ERR_NOT_FOUND)
		return -1;
	*is_orphan = !node.id[0] || node.is_lost;
	return 0;
}

int orphans_resolve(const struct orphans *orphans, const char *sandbox_id, struct error *err)
{
	scoped(orphan) orphan = { orphans->db, orphans->fleet };
	bool is_orphan;
	if (fleet_refresh(orphans->fleet, err) < 0 ||
	    examine(&orphan, sandbox_id, &is_orphan, err) < 0)
		return -1;
	if (is_orphan && decide(&orphan, err) < 0)
		return -1;
	if (orphan.is_changed) {
		if (sandbox_record(orphans->db, &orphan.sandbox, err) < 0 ||
		    transaction_commit(&orphan.transaction, err) < 0)
			return -1;
		notifier_announce(orphans->notifier, sandbox_id);
	}
	if (orphan.sandbox.state == SANDBOX_DELETED)
		collector_request(orphans->collector);
	else if (orphan.sandbox.node_id[0])
		notice_send(orphans->notices, orphan.sandbox.node_id, NOTIFY_QUEUED, sandbox_id);
	return 0;
}
