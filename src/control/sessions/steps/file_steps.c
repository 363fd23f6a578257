#include "control/sessions/steps/file_steps.h"

#include "base/log.h"
#include "control/sandboxes/recording/checkpoints.h"
#include "wire/file_protocol.h"

/* NULL for a request that changes nothing. */
static const char *action_of(struct bytes request)
{
	switch (field_get_u64(request, FF_VERB)) {
	case FILE_WRITE:
		return field_get_u64(request, FF_APPEND) ? "append" : "write";
	case FILE_MKDIR:
		return "mkdir";
	case FILE_REMOVE:
		return "remove";
	case FILE_RENAME:
		return "rename";
	case FILE_UNPACK:
	case FILE_UNPACK_CONFINED:
		return "unpack";
	default:
		return NULL;
	}
}

static json_t *details_of(struct bytes request)
{
	const char *target = field_get_text(request, FF_TARGET);
	const char *user = field_get_text(request, FF_USER);
	// clang-format off
	return json_pack("{ss so so* so}",
		"action", action_of(request),
		"path", json_text(field_get_text(request, FF_PATH) ?: ""),
		"new_path", target ? json_text(target) : NULL,
		"user", json_text(user && *user ? user : "root"));
	// clang-format on
}

static int begin(struct file_steps *steps, struct bytes request, struct error *err)
{
	struct sandboxes *sandboxes = steps->sandboxes;
	struct db *db = sandboxes->db;
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(db, steps->sandbox_id, &sandbox, err) < 0)
		return -1;
	if (sandbox.kind != SANDBOX_OF_USER)
		return 0;
	if (checkpoints_await(sandboxes->checkpoints, &sandbox, err) < 0)
		return -1;
	scoped(step) step =
		step_new(sandbox.id, STEP_FILE, STEP_RUNNING, steps->key_id, details_of(request));
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, sandbox.id, err) < 0)
		return -1;
	if (history_add(db, &step, err) < 0)
		return -1;
	if (transaction_commit(&transaction, err) < 0)
		return -1;
	steps->inputs = input_log_of(db, sandboxes->node, &sandbox, step.number);
	steps->data_bytes = 0;
	steps->step = step;
	step = (struct step){ 0 };
	return 0;
}

int file_steps_note_sent(struct file_steps *steps, struct bytes records, struct error *err)
{
	if (!steps->sandboxes)
		return 0;
	struct bytes rest = records;
	for (struct field record; field_next(&rest, &record);) {
		bool begins = record.number == FR_REQUEST && action_of(record.value);
		if (begins && begin(steps, record.value, err) < 0)
			return -1;
		if (record.number == FR_DATA)
			steps->data_bytes += record.value.len;
	}
	if (!steps->step.number || !input_log_is_on(&steps->inputs))
		return 0;
	scoped(buffer) fields = { 0 };
	field_put(&fields, IF_DATA, records);
	input_log_add(&steps->inputs, INPUT_FILE_DATA, &fields);
	return 0;
}

static int store_end(struct db *db, const struct step *step, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, step->sandbox_id, err) < 0)
		return -1;
	if (step_store_end(db, step, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

/* What has happened in the guest is worth reporting even if its end cannot be stored. */
static void end(struct file_steps *steps, enum step_outcome outcome, const char *failure)
{
	struct step *step = &steps->step;
	if (!step->number)
		return;
	step->outcome = outcome;
	step->ended_at = wall_ms();
	step->output_bytes = (int64_t)steps->data_bytes;
	text_copy(step->failure, failure);

	scoped(buffer) fields = { 0 };
	enum step_outcome to_repeat = steps->inputs.is_cut ? STEP_INTERRUPTED : outcome;
	field_put_text(&fields, IF_OUTCOME, step_outcome_names[to_repeat]);
	input_log_add(&steps->inputs, INPUT_FILE_END, &fields);
	struct error err;
	if (store_end(steps->sandboxes->db, step, &err) < 0)
		log_warning("%s: store its history: %s", step->sandbox_id, err.text);
	step_clear(step);
}

void file_steps_end(struct file_steps *steps, const struct error *failure)
{
	end(steps, failure ? STEP_FAILED : STEP_SUCCEEDED, failure ? failure->text : "");
}

void file_steps_clear(struct file_steps *steps)
{
	end(steps, STEP_INTERRUPTED, "");
}
