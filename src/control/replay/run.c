#include "control/replay/run.h"

#include "base/alloc.h"
#include "base/log.h"
#include "control/replay/run_commands.h"
#include "control/replay/run_files.h"

#define OPERATION_TIMEOUT MINUTES(30)
#define REPORT_STORED_EVERY SECONDS(1)

static struct sandboxes *sandboxes_of(const struct run *run)
{
	return run->sessions->sandboxes;
}

static int store_report(struct run *run, struct error *err)
{
	struct db *db = run->sessions->db;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, run->report.sandbox_id, err) < 0)
		return -1;
	if (step_put(db, &run->report, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

/* With `until`, the recorded requests before that offset should all have been made. */
static int compare_traffic(struct run *run, int64_t step, uint64_t until, struct error *err)
{
	struct node *node = run->sessions->node;
	auto_free struct findings *findings = xzalloc(sizeof(*findings));
	if (node->ops->compare_traffic(node, run->report.sandbox_id, until, findings, err) < 0)
		return -1;
	report_findings(&run->report, step, findings);
	return 0;
}

static int change(struct run *run, enum verb verb, struct error *err)
{
	struct operation operation;
	if (sandboxes_change(sandboxes_of(run), &run->caller, &(struct idempotency){ 0 },
			     run->report.sandbox_id, verb, &operation, err) < 0)
		return -1;
	return operations_await_success(sandboxes_of(run)->operations, &operation,
					deadline_in(OPERATION_TIMEOUT), NULL, err);
}

static int restart(struct run *run, const struct input *input, struct error *err)
{
	run_drop_processes(run);
	run_drop_writes(run);
	if (change(run, VERB_STOP, err) < 0 || change(run, VERB_START, err) < 0)
		return -1;
	/* The new gateway has to pass over what the old one has answered. */
	struct node *node = run->sessions->node;
	auto_free struct findings *passed_over = xzalloc(sizeof(*passed_over));
	return node->ops->compare_traffic(node, run->report.sandbox_id, input->traffic_size,
					  passed_over, err);
}

/* A request counts towards the step that ends next. */
static int end_command(struct run *run, const struct input *input, struct error *err)
{
	if (run_exit(run, input, err) < 0)
		return -1;
	return compare_traffic(run, input->step, run->processes ? 0 : input->traffic_size, err);
}

static int repeat(struct run *run, const struct input *input, struct error *err)
{
	switch (input->kind) {
	case INPUT_COMMAND:
		return run_command(run, input, err);
	case INPUT_STDIN:
	case INPUT_SIGNAL:
	case INPUT_RESIZE:
		return run_input(run, input, err);
	case INPUT_EXIT:
		return end_command(run, input, err);
	case INPUT_FILE_DATA:
		if (!run_has_write(run, input->step))
			run_pause_before(run, input);
		return run_file_data(run, input, err);
	case INPUT_FILE_END:
		return run_file_end(run, input, err);
	case INPUT_RESTART:
		return restart(run, input, err);
	default:
		return error_set(err, ERR_PRECONDITION, "the recording is of a newer release");
	}
}

static int take_input(struct run *run, const struct input *input, struct error *err)
{
	if (input->kind == INPUT_MARK)
		return 0;
	if (input->kind == INPUT_NOTE) {
		report_unrecorded(&run->report, input->step,
				  field_get_text(input->fields, IF_TEXT) ?: "");
		return 0;
	}
	if (repeat(run, input, err) < 0)
		return -1;
	run->recorded_at = input->time_ms;
	run->repeated_at = now_ms();
	report_progress(&run->report, input->step);
	return 0;
}

static int carry_out(struct run *run, struct error *err)
{
	if (operations_await_success(sandboxes_of(run)->operations, &run->fork,
				     deadline_in(OPERATION_TIMEOUT), NULL, err) < 0)
		return -1;
	run->repeated_at = now_ms();
	struct input input = { 0 };
	for (int64_t next_store = 0;;) {
		enum lookup found = input_reader_next(&run->inputs, INPUT_ANY, &input, err);
		if (found == LOOKUP_FAILED)
			return -1;
		if (found == LOOKUP_ABSENT)
			break;
		if (take_input(run, &input, err) < 0)
			return -1;
		if (now_ms() < next_store)
			continue;
		next_store = deadline_in(REPORT_STORED_EVERY);
		if (store_report(run, err) < 0 && err->kind != ERR_UNAVAILABLE)
			return -1;
	}
	run_settle(run, &input);
	int64_t step = run->processes ? run->processes->prev->step : 0;
	return compare_traffic(run, step, input.traffic_size, err);
}

static void run_free(struct run *run)
{
	if (!run)
		return;
	run_drop_processes(run);
	run_drop_writes(run);
	step_clear(&run->report);
	input_reader_clear(&run->inputs);
	free(run);
}
DEFINE_OWNED(run, run_free);

static void run_to_end(void *arg)
{
	owned(run) run = arg;
	struct step *report = &run->report;
	struct error err;
	bool has_failed = carry_out(run, &err) < 0;
	run_drop_processes(run);
	report->outcome = has_failed ? STEP_FAILED : STEP_SUCCEEDED;
	report->ended_at = wall_ms();
	text_copy(report->failure, has_failed ? err.text : "");
	while (store_report(run, &err) < 0) {
		if (!db_wait_to_retry(&err)) {
			log_warning("%s: store its report: %s", report->sandbox_id, err.text);
			return;
		}
	}
}

int replay_run_start(struct sessions *sessions, struct broadcasts *broadcasts,
		     const struct caller *caller, const struct operation *fork, struct step *report,
		     struct input_reader *inputs, struct error *err)
{
	owned(run) run = xzalloc(sizeof(*run));
	*run = (struct run){ sessions, broadcasts, *caller, *fork, *report, *inputs };
	run->recorded_at = inputs->time_ms;
	*report = (struct step){ 0 };
	*inputs = input_reader_of(inputs->db);
	if (fiber_spawn(run_to_end, run, err) < 0)
		return -1;
	(void)take(run);
	return 0;
}
