#include "control/sessions/steps/transcript.h"

#include "base/file.h"
#include "control/history/history.h"
#include "control/sandboxes/recording/checkpoints.h"
#include "control/sessions/steps/process_steps.h"

void transcript_clear(struct transcript *transcript)
{
	step_clear(&transcript->step);
	masks_clear(&transcript->masks);
	excerpt_clear(&transcript->excerpt);
	excerpt_parts_clear(&transcript->unwritten);
}

static void add_masks(struct transcript *transcript, const struct sandbox *sandbox,
		      const struct session *session)
{
	masks_clear(&transcript->masks);
	masks_add_variables(&transcript->masks, sandbox->env);
	masks_add_variables(&transcript->masks, session->env);
}

static void open_step(struct transcript *transcript, const struct sandbox *sandbox,
		      const struct step *step)
{
	struct sandboxes *sandboxes = transcript->sandboxes;
	transcript->step = *step;
	json_incref(step->details);
	transcript->last_chunk = (uint64_t)step->last_chunk;
	transcript->excerpt = (struct excerpt){
		.limits = step->kind == STEP_TERMINAL ? &terminal_excerpt : &command_excerpt,
		.position = (uint64_t)step->output_bytes,
	};
	transcript->inputs = input_log_of(sandboxes->db, sandboxes->node, sandbox, step->number);
}

static int store_new(struct db *db, struct step *step, const struct companion *companion,
		     struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, step->sandbox_id, err) < 0)
		return -1;
	if (companion && companion->store(companion->context, err) < 0)
		return -1;
	if (history_add(db, step, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static void add_record(struct transcript *transcript, enum input_kind kind, struct buffer *fields)
{
	field_put_text(fields, IF_PROCESS, transcript->step.process_id);
	field_put_u64(fields, IF_OUTPUT_BYTES, transcript->excerpt.position);
	input_log_add(&transcript->inputs, kind, fields);
}

static void record_command(struct transcript *transcript, const struct session *session,
			   const struct process_spec *spec)
{
	if (!input_log_is_on(&transcript->inputs))
		return;
	/* Its streams are encrypted with keys that a replay would not have. */
	if (text_equal(spec->argv.items[0], GUEST_SSH_SERVER)) {
		input_log_note(&transcript->inputs, "an SSH connection");
		transcript->inputs.is_cut = true;
		return;
	}
	json_auto_t *command = process_as_recorded(session, spec);
	scoped(buffer) text = { 0 }, fields = { 0 };
	json_write(command, &text);
	field_put(&fields, IF_DATA, buffer_bytes(&text));
	add_record(transcript, INPUT_COMMAND, &fields);
}

int transcript_begin(struct transcript *transcript, const struct sandbox *sandbox,
		     const struct session *session, const struct process_spec *spec,
		     const struct companion *companion, struct error *err)
{
	add_masks(transcript, sandbox, session);
	scoped(step) step = process_step_new(session, spec->user, spec->cwd, &transcript->masks);
	if (store_new(transcript->sandboxes->db, &step, companion, err) < 0)
		return -1;
	open_step(transcript, sandbox, &step);
	transcript->has_seen_all = true;
	record_command(transcript, session, spec);
	return 0;
}

int transcript_begin_resumed(struct transcript *transcript, const struct sandbox *sandbox,
			     const struct session *session, struct error *err)
{
	add_masks(transcript, sandbox, session);
	scoped(step) step =
		process_step_new(session, session->user, session->cwd, &transcript->masks);
	json_object_set_new(step.details, "is_resumed", json_true());
	if (store_new(transcript->sandboxes->db, &step, NULL, err) < 0)
		return -1;
	open_step(transcript, sandbox, &step);
	return 0;
}

void transcript_take_up(struct transcript *transcript, const struct sandbox *sandbox,
			const struct session *session, const struct step *step)
{
	add_masks(transcript, sandbox, session);
	open_step(transcript, sandbox, step);
}

static bool is_open(const struct transcript *transcript)
{
	return transcript->step.number && !transcript->has_ended;
}

static void add_piece(struct transcript *transcript, enum piece_kind kind, struct bytes data)
{
	int64_t at_ms = greater(wall_ms() - transcript->step.created_at, 0);
	excerpt_add(&transcript->excerpt, kind, (uint64_t)at_ms, data);
	transcript->is_dirty = true;
}

void transcript_end(struct transcript *transcript, enum step_outcome outcome, const char *failure)
{
	if (!is_open(transcript))
		return;
	struct step *step = &transcript->step;
	transcript->has_ended = transcript->is_dirty = true;
	step->outcome = outcome;
	step->ended_at = wall_ms();
	scoped(buffer) text = { 0 };
	buffer_add_text(&text, failure ?: "");
	masks_apply(&transcript->masks, &text, CUT_NOWHERE);
	text_copy(step->failure, buffer_text(&text));

	scoped(buffer) fields = { 0 };
	field_put_text(&fields, IF_OUTCOME, step_outcome_names[outcome]);
	field_put_u64(&fields, IF_EXIT_CODE, (uint64_t)step->exit_code);
	if (transcript->has_seen_all)
		field_put_struct(&fields, IF_DIGEST, &transcript->digest);
	add_record(transcript, INPUT_EXIT, &fields);
}

void transcript_add(struct transcript *transcript, const struct process_output *output)
{
	if (!is_open(transcript))
		return;
	if (output->first > transcript->last_chunk + 1) {
		add_piece(transcript, PIECE_GAP, bytes_of("", 0));
		transcript->last_chunk = output->first - 1;
		transcript->has_seen_all = false;
	}
	for (size_t i = transcript->last_chunk + 1 - output->first; i < output->count; i++) {
		const struct output_piece *chunk = &output->chunks[i];
		add_piece(transcript, chunk->is_stderr ? PIECE_STDERR : PIECE_STDOUT, chunk->data);
		if (input_log_is_on(&transcript->inputs))
			output_digest_add(&transcript->digest, chunk);
		transcript->last_chunk++;
	}
	if (!output->ended)
		return;
	transcript->step.exit_code = process_exit_code(&output->status);
	transcript_end(transcript, process_outcome(&output->status), NULL);
}

static bool has_unwritten(const struct transcript *transcript)
{
	return transcript->unwritten.head.pieces.len || transcript->unwritten.tail.pieces.len;
}

static void take_output(struct transcript *transcript)
{
	transcript->is_dirty = false;
	transcript->step.last_chunk = (int64_t)transcript->last_chunk;
	transcript->step.output_bytes = (int64_t)transcript->excerpt.position;
	/* A process that did not exit by itself may have been cut off in the middle of a value. */
	bool is_whole = transcript->step.outcome == STEP_EXITED;
	excerpt_take(&transcript->excerpt, &transcript->masks, is_whole, &transcript->unwritten);
}

static int store_output(struct db *db, const struct transcript *transcript, struct error *err)
{
	const struct excerpt_limits *limits = transcript->excerpt.limits;
	const struct excerpt_parts *parts = &transcript->unwritten;
	const struct step *step = &transcript->step;
	if (parts->head.pieces.len && step_output_add(db, step, &parts->head, err) < 0)
		return -1;
	if (!parts->tail.pieces.len)
		return 0;
	int64_t tail_start = parts->tail.end - (int64_t)limits->tail;
	if (tail_start > (int64_t)limits->head &&
	    step_output_drop_range(db, step, (int64_t)limits->head, tail_start, err) < 0)
		return -1;
	return step_output_add(db, step, &parts->tail, err);
}

static int queue_checkpoint(struct db *db, struct step *step, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(db, step->sandbox_id, &sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	step->snapshot_id[0] = 0; /* an earlier try may have left one that was never committed */
	return checkpoint_queue(db, &sandbox, step, err);
}

static bool needs_checkpoint(const struct transcript *transcript)
{
	return input_log_is_on(&transcript->inputs) && transcript->step.outcome != STEP_INTERRUPTED;
}

static int store_end(struct db *db, struct transcript *transcript, struct error *err)
{
	struct step *step = &transcript->step;
	if (step_store_end(db, step, err) < 0)
		return -1;
	if (history_announce(db, step, EVENT_COMMAND_ENDED, process_end_as_json(step), err) < 0)
		return -1;
	return needs_checkpoint(transcript) ? queue_checkpoint(db, step, err) : 0;
}

static int commit(struct transcript *transcript, bool is_end, const struct companion *companion,
		  struct error *err)
{
	struct db *db = transcript->sandboxes->db;
	const struct step *step = &transcript->step;
	/* A reply waits for a command's end. Nothing waits for the output of one that runs on. */
	enum durability durability = is_end || companion ? LAZY : BULK;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, durability, step->sandbox_id, err) < 0)
		return -1;
	if (companion && companion->store(companion->context, err) < 0)
		return -1;
	if (store_output(db, transcript, err) < 0)
		return -1;
	int stored = is_end ? store_end(db, transcript, err) : step_store_progress(db, step, err);
	if (stored < 0 || transaction_commit(&transaction, err) < 0)
		return -1;
	excerpt_parts_clear(&transcript->unwritten);
	return 0;
}

static int store_in_turn(struct transcript *transcript, const struct companion *companion,
			 struct error *err)
{
	if (has_unwritten(transcript) && commit(transcript, false, NULL, err) < 0)
		return -1;
	bool is_end = transcript->has_ended && !transcript->is_stored;
	take_output(transcript);
	if (commit(transcript, is_end, companion, err) < 0)
		return -1;
	transcript->is_stored |= is_end;
	if (is_end && needs_checkpoint(transcript))
		runners_kick(transcript->sandboxes->operations->runners,
			     transcript->step.sandbox_id);
	return 0;
}

int transcript_store(struct transcript *transcript, const struct companion *companion,
		     struct error *err)
{
	HOLD_SEMAPHORE(&transcript->storing);
	if (store_in_turn(transcript, companion, err) == 0)
		return 0;
	transcript->is_dirty = true;
	return -1;
}

/* A write with an offset may repeat bytes that an earlier one has had. */
void transcript_note_input(struct transcript *transcript, const struct process_input *input)
{
	if (!is_open(transcript) || !input_log_is_on(&transcript->inputs))
		return;
	struct bytes data = input->data;
	uint64_t start = input->offset < 0 ? transcript->input_bytes : (uint64_t)input->offset;
	if (start < transcript->input_bytes)
		bytes_split(&data, lesser(data.len, transcript->input_bytes - start), NULL);
	transcript->input_bytes = greater(transcript->input_bytes, start + input->data.len);
	if (!data.len && !input->close)
		return;
	scoped(buffer) fields = { 0 };
	field_put(&fields, IF_DATA, data);
	field_put_u64(&fields, IF_CLOSES, input->close);
	add_record(transcript, INPUT_STDIN, &fields);
}

void transcript_note_signal(struct transcript *transcript, int number, bool whole_tree)
{
	if (!is_open(transcript))
		return;
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, IF_SIGNAL, (uint64_t)number);
	field_put_u64(&fields, IF_WHOLE_TREE, whole_tree);
	add_record(transcript, INPUT_SIGNAL, &fields);
}

void transcript_note_resize(struct transcript *transcript, struct terminal_size size)
{
	if (!is_open(transcript) || transcript->step.kind != STEP_TERMINAL)
		return;
	struct path text = path_of("%ux%u", size.columns, size.rows);
	add_piece(transcript, PIECE_RESIZE, bytes_of_text(text.text));
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, IF_COLUMNS, size.columns);
	field_put_u64(&fields, IF_ROWS, size.rows);
	add_record(transcript, INPUT_RESIZE, &fields);
}
