#include "control/sandboxes/recording/rewind.h"

#include "control/sandboxes/recording/checkpoints.h"

static int find_undo_step(struct db *db, const struct operation *earlier, int64_t *undo_step,
			  struct error *err)
{
	json_auto_t *arguments = operation_arguments(db, earlier->id, err);
	if (!arguments)
		return -1;
	*undo_step = json_get_int(arguments, "undo_step");
	return 0;
}

static int submit(struct submission *submission, const struct rewind_request *request,
		  struct operation *operation, int64_t *undo_step, struct error *err)
{
	struct db *db = submission->operations->db;
	const struct sandbox *sandbox = &submission->sandbox;
	struct id target;
	if (checkpoint_of_step(db, sandbox, request->step, &target, err) < 0)
		return -1;
	scoped(step) undo = { 0 };
	if (!request->discards && checkpoint_queue_step(db, sandbox, CHECKPOINT_FOR_REWIND,
							submission->key_id, &undo, err) < 0)
		return -1;
	*undo_step = undo.number;

	// clang-format off
	json_auto_t *arguments = json_pack("{sb sI so* ss*}",
		"auto_restart", true,
		"to_step", (json_int_t)request->step,
		"undo_step", undo.number ? json_integer(undo.number) : NULL,
		"undo_snapshot", undo.number ? undo.snapshot_id : NULL);
	// clang-format on
	*operation = submission_operation(submission, VERB_ROLLBACK);
	text_copy(operation->snapshot_id, target.text);
	return submission_queue(submission, operation, arguments, err);
}

int sandboxes_rewind(struct sandboxes *sandboxes, const struct caller *caller,
		     const struct idempotency *idempotency, const char *sandbox_id,
		     const struct rewind_request *request, struct operation *operation,
		     int64_t *undo_step, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(sandboxes, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	if (checkpoints_catch_up(sandboxes->checkpoints, &sandbox, err) < 0)
		return -1;

	scoped(submission) submission = { sandboxes->operations };
	json_t *meaning =
		json_pack("[sIb]", sandbox_id, (json_int_t)request->step, request->discards);
	enum request_status status = submission_open(&submission, caller, idempotency, sandbox_id,
						     meaning, operation, err);
	if (status == REQUEST_FAILED)
		return -1;
	if (status == REQUEST_REPEATED)
		return find_undo_step(sandboxes->db, operation, undo_step, err);
	return submit(&submission, request, operation, undo_step, err);
}
