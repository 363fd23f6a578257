#include "control/sandboxes/execution/job_steps.h"

#include "control/sandboxes/operation_steps.h"
#include "control/sandboxes/recording/checkpoints.h"
#include "control/sandboxes/recording/inputs.h"

static bool has_begun_anew(const struct operation *operation, const struct step *step)
{
	enum verb verb = operation->verb;
	return step->outcome == STEP_SUCCEEDED &&
	       (verb == VERB_CREATE || verb == VERB_START || verb == VERB_ROLLBACK);
}

int job_steps_add(struct db *db, const struct sandbox *sandbox, const struct operation *operation,
		  struct step *step, struct error *err)
{
	if (operation_note(db, sandbox, operation, step, err) < 0)
		return -1;
	if (!sandbox->record_mib || !has_begun_anew(operation, step))
		return 0;
	/* The queue is read from the database, where this operation must no longer be part of it.
	 */
	if (operation_put(db, operation, err) < 0)
		return -1;
	if (step->kind != STEP_REWIND)
		return checkpoint_queue(db, sandbox, step, err);
	text_copy(step->snapshot_id, operation->snapshot_id);
	return step_store_checkpoint(db, step, err);
}

void job_steps_record(struct db *db, struct node *node, const struct sandbox *sandbox,
		      const struct operation *operation, const struct step *step)
{
	if (step->outcome != STEP_SUCCEEDED)
		return;
	struct input_log log = input_log_of(db, node, sandbox, step->number);
	scoped(buffer) fields = { 0 };
	if (operation->verb == VERB_START)
		input_log_add(&log, INPUT_RESTART, &fields);
	if (operation->verb == VERB_MOUNT || operation->verb == VERB_UNMOUNT)
		input_log_note(&log, "the volume at %s", json_get_text(step->details, "path"));
	if (operation->verb == VERB_RESIZE)
		input_log_note(&log, "the change of its size");
}
