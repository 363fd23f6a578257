#include "control/sandboxes/recording/checkpoints.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "control/sandboxes/queue.h"
#include "control/sandboxes/snapshots.h"
#include "store/tables/history/checkpoints.h"

#define SAVE_TIMEOUT MINUTES(5)
#define READY_TIMEOUT MINUTES(10)

struct checkpoints {
	struct operations *operations;
	json_t *saved; /* the ids of those whose guest has been saved, and that have yet to end */
};

struct checkpoints *checkpoints_new(struct operations *operations)
{
	struct checkpoints *checkpoints = xzalloc(sizeof(*checkpoints));
	*checkpoints = (struct checkpoints){ operations, json_object() };
	return checkpoints;
}

/* Steps that end before a checkpoint has begun share it. */
static int join_last(struct db *db, const struct records *queue, struct step *step,
		     struct error *err)
{
	if (!queue->count)
		return 0;
	const struct operation *last = (const struct operation *)queue->items + queue->count - 1;
	if (last->state != OPERATION_QUEUED)
		return 0;
	scoped(strings) pending = { 0 };
	if (checkpoint_list_pending(db, step->sandbox_id, &pending, err) < 0)
		return -1;
	if (last->verb == VERB_SNAPSHOT && strings_contain(&pending, last->snapshot_id))
		text_copy(step->snapshot_id, last->snapshot_id);
	return 0;
}

static int queue_new(struct db *db, const struct sandbox *sandbox, struct step *step,
		     struct error *err)
{
	const struct snapshot_request request = { .tier = TIER_RECORDING, .with_memory = true };
	struct operation operation = operation_new(sandbox, VERB_SNAPSHOT);
	operation.automatic = true;
	if (snapshot_queue(db, sandbox, &request, &operation, NULL, err) < 0)
		return -1;
	text_copy(step->snapshot_id, operation.snapshot_id);
	return 0;
}

int checkpoint_queue(struct db *db, const struct sandbox *sandbox, struct step *step,
		     struct error *err)
{
	if (!sandbox->record_mib || !step->number)
		return 0;
	scoped(records) queue = { 0 };
	if (operation_list_unfinished(db, sandbox->id, &queue, err) < 0)
		return -1;
	if (queue_find(&queue, VERB_DELETE) || queue.count >= QUEUED_PER_SANDBOX)
		return 0;
	/* A checkpoint behind a rollback would not show the step. */
	if (queue_find(&queue, VERB_ROLLBACK) && step->kind != STEP_CHECKPOINT)
		return 0;
	if (join_last(db, &queue, step, err) < 0)
		return -1;
	if (!step->snapshot_id[0] && queue_new(db, sandbox, step, err) < 0)
		return -1;
	return step_store_checkpoint(db, step, err);
}

int checkpoint_queue_step(struct db *db, const struct sandbox *sandbox, const char *cause,
			  const char *key_id, struct step *step, struct error *err)
{
	*step = step_new(sandbox->id, STEP_CHECKPOINT, STEP_SUCCEEDED, key_id,
			 json_pack("{ss}", "cause", cause));
	if (history_add(db, step, err) < 0)
		return -1;
	if (checkpoint_queue(db, sandbox, step, err) < 0)
		return -1;
	if (!step->snapshot_id[0])
		return error_set(
			err, ERR_CONFLICT,
			"the sandbox is being deleted, or has too many operations waiting");
	return 0;
}

static int commit_and_kick(struct operations *operations, struct transaction *transaction,
			   const char *sandbox_id, struct error *err)
{
	if (transaction_commit(transaction, err) < 0)
		return -1;
	runners_kick(operations->runners, sandbox_id);
	return 0;
}

/* Leaves the step's number 0 if there is none. */
static int find_last_change(struct db *db, const char *sandbox_id, int64_t number,
			    struct step *step, struct error *err)
{
	if (step_find_last_change(db, sandbox_id, number, step, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	return 0;
}

int checkpoints_catch_up(struct checkpoints *checkpoints, const struct sandbox *sandbox,
			 struct error *err)
{
	struct db *db = checkpoints->operations->db;
	scoped(step) last = { 0 };
	if (!sandbox->record_mib)
		return 0;
	if (find_last_change(db, sandbox->id, INT64_MAX, &last, err) < 0)
		return -1;
	if (last.kind != STEP_FILE || last.snapshot_id[0] || !last.ended_at)
		return 0;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, sandbox->id, err) < 0)
		return -1;
	if (checkpoint_queue(db, sandbox, &last, err) < 0)
		return -1;
	return commit_and_kick(checkpoints->operations, &transaction, sandbox->id, err);
}

static bool are_all_saved(const struct checkpoints *checkpoints, const struct strings *ids)
{
	for (size_t i = 0; i < ids->count; i++)
		if (!json_object_get(checkpoints->saved, ids->items[i]))
			return false;
	return true;
}

int checkpoints_await(struct checkpoints *checkpoints, const struct sandbox *sandbox,
		      struct error *err)
{
	if (!sandbox->record_mib)
		return 0;
	struct operations *operations = checkpoints->operations;
	for (int64_t deadline = deadline_in(SAVE_TIMEOUT);;) {
		struct change_mark mark = notifier_mark(operations->notifier, sandbox->id);
		scoped(strings) pending = { 0 };
		if (checkpoint_list_pending(operations->db, sandbox->id, &pending, err) < 0)
			return -1;
		if (are_all_saved(checkpoints, &pending))
			return 0;
		if (!notifier_wait(operations->notifier, mark, deadline))
			return error_set(err, ERR_UNAVAILABLE,
					 "the sandbox's last checkpoint is still being taken");
	}
}

void checkpoints_note_saved(struct checkpoints *checkpoints, const char *sandbox_id,
			    const char *snapshot_id)
{
	json_object_set_new(checkpoints->saved, snapshot_id, json_true());
	notifier_wake(checkpoints->operations->notifier, sandbox_id);
}

void checkpoints_note_ended(struct checkpoints *checkpoints, const char *snapshot_id)
{
	json_object_del(checkpoints->saved, snapshot_id);
}

int check_recorded(const struct sandbox *sandbox, struct error *err)
{
	if (sandbox->record_mib)
		return 0;
	error_set(err, ERR_PRECONDITION,
		  "the sandbox is not recorded; this needs one that was created with --record");
	error_add_detail(err, "reason", "not_recorded");
	return -1;
}

int check_not_thinned(struct db *db, const char *snapshot_id, struct error *err)
{
	scoped(snapshot) snapshot = { 0 };
	if (snapshot_find(db, snapshot_id, &snapshot, err) < 0)
		return -1;
	if (snapshot.tier != TIER_RECORDING || snapshots_hold(db, &snapshot, err) == 0)
		return 0;
	if (err->kind == ERR_NOT_FOUND)
		return error_set(err, ERR_PRECONDITION, "the checkpoint has just been thinned out");
	return -1;
}

static const char *why_none(const struct step *step)
{
	if (step->number && step->outcome == STEP_RUNNING)
		return "it has not ended";
	if (step->snapshot_id[0])
		return "it has been thinned out, or could not be taken";
	return step->kind == STEP_FILE ? "only the last of several writes has one"
				       : "none was taken";
}

static int refuse_step(struct db *db, const struct sandbox *sandbox, int64_t number,
		       const struct step *change, struct error *err)
{
	int64_t before, after;
	if (checkpoint_find_neighbours(db, sandbox->id, number, &before, &after, err) < 0)
		return -1;
	scoped(buffer) nearest = { 0 };
	if (before && after)
		buffer_printf(&nearest, "; the nearest are steps %" PRId64 " and %" PRId64, before,
			      after);
	else if (before || after)
		buffer_printf(&nearest, "; the nearest is step %" PRId64, before ?: after);
	error_set(err, ERR_PRECONDITION, "step %" PRId64 " has no checkpoint: %s%s", number,
		  why_none(change), buffer_text(&nearest));
	error_add_detail(err, "reason", "no_checkpoint");
	return -1;
}

/* A step that leaves the guest alone, such as a change of policy, has that of the last change. */
int checkpoint_of_step(struct db *db, const struct sandbox *sandbox, int64_t number,
		       struct id *snapshot_id, struct error *err)
{
	scoped(step) step = { 0 }, change = { 0 };
	scoped(records) usable = { 0 };
	if (check_recorded(sandbox, err) < 0)
		return -1;
	if (step_find(db, sandbox->id, number, &step, err) < 0)
		return -1;
	if (find_last_change(db, sandbox->id, number, &change, err) < 0)
		return -1;
	if (checkpoint_list(db, sandbox->id, &usable, err) < 0)
		return -1;
	if (!checkpoint_among(&usable, change.snapshot_id))
		return refuse_step(db, sandbox, number, &change, err);
	text_copy(snapshot_id->text, change.snapshot_id);
	return 0;
}

/* Leaves `snapshot_id` empty if a step may have changed the guest since its newest checkpoint. */
static int find_present(struct db *db, const struct sandbox *sandbox, struct id *snapshot_id,
			struct error *err)
{
	scoped(records) open = { 0 }, usable = { 0 };
	scoped(step) last = { 0 };
	if (step_list_open(db, sandbox->id, &open, err) < 0)
		return -1;
	if (find_last_change(db, sandbox->id, INT64_MAX, &last, err) < 0)
		return -1;
	if (checkpoint_list(db, sandbox->id, &usable, err) < 0)
		return -1;
	const struct checkpoint *of_last = checkpoint_among(&usable, last.snapshot_id);
	/* A command may have begun before the last step, and ended after it. */
	const struct checkpoint *newest = (struct checkpoint *)usable.items + usable.count - 1;
	bool is_present = !open.count && of_last && (of_last == newest || last.kind == STEP_REWIND);
	text_copy(snapshot_id->text, is_present ? last.snapshot_id : "");
	return 0;
}

static int find_or_take_present(struct checkpoints *checkpoints, const struct caller *caller,
				const struct sandbox *sandbox, struct id *snapshot_id,
				struct error *err)
{
	struct db *db = checkpoints->operations->db;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, sandbox->id, err) < 0)
		return -1;
	if (find_present(db, sandbox, snapshot_id, err) < 0)
		return -1;
	if (snapshot_id->text[0])
		return 0;
	scoped(step) step = { 0 };
	if (checkpoint_queue_step(db, sandbox, CHECKPOINT_FOR_CALLER, caller->key_id, &step, err) <
	    0)
		return -1;
	text_copy(snapshot_id->text, step.snapshot_id);
	return commit_and_kick(checkpoints->operations, &transaction, sandbox->id, err);
}

static int await_ready(struct operations *operations, const char *sandbox_id,
		       const char *snapshot_id, struct error *err)
{
	for (int64_t deadline = deadline_in(READY_TIMEOUT);;) {
		struct change_mark mark = notifier_mark(operations->notifier, sandbox_id);
		scoped(snapshot) snapshot = { 0 };
		if (snapshot_find(operations->db, snapshot_id, &snapshot, err) < 0)
			return -1;
		if (snapshot.state == SNAPSHOT_READY)
			return 0;
		if (snapshot.state == SNAPSHOT_FAILED)
			return error_set(err, ERR_PRECONDITION, "the checkpoint has failed: %s",
					 snapshot.failure);
		if (!notifier_wait(operations->notifier, mark, deadline))
			return error_set(err, ERR_TIMEOUT, "the checkpoint is still being taken");
	}
}

int checkpoints_get_ready(struct checkpoints *checkpoints, const struct caller *caller,
			  const struct sandbox *sandbox, int64_t number, struct id *snapshot_id,
			  struct error *err)
{
	struct operations *operations = checkpoints->operations;
	if (check_recorded(sandbox, err) < 0)
		return -1;
	if (checkpoints_catch_up(checkpoints, sandbox, err) < 0)
		return -1;
	int found = number ? checkpoint_of_step(operations->db, sandbox, number, snapshot_id, err)
			   : find_or_take_present(checkpoints, caller, sandbox, snapshot_id, err);
	if (found < 0)
		return -1;
	return await_ready(operations, sandbox->id, snapshot_id->text, err);
}
