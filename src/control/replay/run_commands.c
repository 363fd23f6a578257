#include "control/replay/run_commands.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/file.h"
#include "control/sessions/processes.h"
#include "control/sessions/steps/process_steps.h"

#define PAUSE_MAX SECONDS(1)
#define PAUSE_MAX_BESIDE_PROCESSES SECONDS(10)
#define PAUSE_MAX_BEFORE_SIGNAL MINUTES(1)
#define QUIET_MARGIN SECONDS(1)
#define QUIET_MAX SECONDS(30)
#define ACTIVITY_LOOKED_AT_EVERY 250
#define BUSY_MS_PER_LOOK 60
#define CTRL_C "\x03"

/* A replay's machine may be slower or busier than the recorded one was. */
static int64_t patience_for(int64_t recorded_ms)
{
	return 3 * recorded_ms + MINUTES(1);
}

static void keep_pause(const struct run *run, const struct input *input, int64_t most)
{
	int64_t pause = lesser(run_gap(run, input), most);
	if (run->repeated_at + pause > now_ms())
		fiber_sleep(run->repeated_at + pause - now_ms());
}

void run_pause_before(const struct run *run, const struct input *input)
{
	keep_pause(run, input, run->processes ? PAUSE_MAX_BESIDE_PROCESSES : PAUSE_MAX);
}

static struct replayed_process *add_process(struct run *run, const struct input *input)
{
	struct replayed_process *process = xzalloc(sizeof(*process));
	text_copy(process->recorded_id, field_get_text(input->fields, IF_PROCESS) ?: "");
	process->step = input->step;
	process->recorded_start_ms = input->time_ms;
	DL_APPEND(run->processes, process);
	return process;
}

static void drop_process(struct run *run, struct replayed_process *process)
{
	DL_DELETE(run->processes, process);
	replayed_process_clear(process);
	free(process);
}

void run_drop_processes(struct run *run)
{
	while (run->processes)
		drop_process(run, run->processes);
}

int run_command(struct run *run, const struct input *input, struct error *err)
{
	json_auto_t *recorded = json_parse(field_get(input->fields, IF_DATA), err);
	if (!recorded)
		return -1;
	scoped(session) session = { 0 };
	process_from_recorded(recorded, &session);
	text_copy(session.sandbox_id, run->report.sandbox_id);
	run_pause_before(run, input);
	return replayed_process_start(add_process(run, input), run->broadcasts, &run->caller,
				      &session, err);
}

/* NULL for a process that the replay does not have, such as an SSH server's. */
static struct replayed_process *find_process(struct run *run, const struct input *input)
{
	const char *id = field_get_text(input->fields, IF_PROCESS);
	for (struct replayed_process *each = run->processes; each; each = each->next)
		if (text_equal(each->recorded_id, id))
			return each;

	struct replayed_process *process = add_process(run, input);
	process->recorded_start_ms = run->recorded_at;
	process->shortfall = INT64_MAX; /* it is unknown how much it had printed before */
	if (replayed_process_join(process, run->broadcasts, &run->caller, run->report.sandbox_id,
				  &(struct error){ 0 }) == 0)
		return process;
	drop_process(run, process);
	return NULL;
}

/* Waits until the process has printed `bytes`, or else the guest has done nothing for a little
 * longer than the recorded gap. */
static void await_output(const struct run *run, struct replayed_process *process, int64_t bytes,
			 int64_t gap)
{
	struct node *node = run->sessions->node;
	int64_t deadline = deadline_in(patience_for(gap));
	int64_t quiet_ms = lesser(gap + QUIET_MARGIN, QUIET_MAX);
	int64_t busy_at = now_ms();
	struct guest_activity last = { 0 };
	while (!process->has_ended && replayed_process_output_bytes(process) < bytes) {
		int64_t active_at = greater(busy_at, process->last_output_at);
		if (now_ms() >= lesser(deadline, active_at + quiet_ms))
			return;
		if (waitq_wait(&process->changed, deadline_in(ACTIVITY_LOOKED_AT_EVERY)))
			continue;
		struct guest_activity now = last;
		node->ops->read_activity(node, process->sandbox_id, &now, &(struct error){ 0 });
		if (now.busy_ms - last.busy_ms >= BUSY_MS_PER_LOOK)
			busy_at = now_ms();
		last = now;
	}
}

/* Input comes when the process has printed what it had then, so that it reaches the same prompt. */
static void await_turn(const struct run *run, struct replayed_process *process,
		       const struct input *input)
{
	int64_t recorded = (int64_t)field_get_u64(input->fields, IF_OUTPUT_BYTES);
	int64_t wanted =
		process->shortfall == INT64_MAX ? INT64_MAX : recorded - process->shortfall;
	await_output(run, process, wanted, run_gap(run, input));
	process->shortfall = recorded - replayed_process_output_bytes(process);
	bool interrupts = input->kind == INPUT_SIGNAL ||
			  bytes_equal(field_get(input->fields, IF_DATA), bytes_of_text(CTRL_C));
	if (!process->has_ended)
		keep_pause(run, input, interrupts ? PAUSE_MAX_BEFORE_SIGNAL : PAUSE_MAX);
}

static int send_input(struct run *run, struct process_ref ref, const struct input *input,
		      struct error *err)
{
	struct bytes fields = input->fields;
	if (input->kind == INPUT_STDIN) {
		const struct process_input data = { field_get(fields, IF_DATA), -1,
						    field_get_u64(fields, IF_CLOSES) };
		return processes_write(run->sessions, &run->caller, ref, &data, err);
	}
	if (input->kind == INPUT_RESIZE) {
		const struct terminal_size size = { (uint16_t)field_get_u64(fields, IF_COLUMNS),
						    (uint16_t)field_get_u64(fields, IF_ROWS) };
		return processes_resize(run->sessions, &run->caller, ref, size, err);
	}
	if (field_get_u64(fields, IF_WHOLE_TREE))
		return processes_kill(run->sessions, &run->caller, ref, err);
	return processes_signal(run->sessions, &run->caller, ref,
				(int64_t)field_get_u64(fields, IF_SIGNAL), err);
}

/* A process that does not take its input may not have then either. Its end tells. */
int run_input(struct run *run, const struct input *input, struct error *err)
{
	struct replayed_process *process = find_process(run, input);
	if (!process)
		return 0;
	await_turn(run, process, input);
	if (process->has_ended)
		return 0;
	const struct process_ref ref = { process->sandbox_id, process->id };
	if (send_input(run, ref, input, err) == 0)
		return 0;
	return err->kind == ERR_UNAVAILABLE || err->kind == ERR_INTERNAL ? -1 : 0;
}

static void kill_process(struct run *run, const struct replayed_process *process)
{
	const struct process_ref ref = { process->sandbox_id, process->id };
	processes_kill(run->sessions, &run->caller, ref, &(struct error){ 0 });
}

static struct path describe_end(const char *outcome, int64_t exit_code)
{
	if (text_equal(outcome, step_outcome_names[STEP_FAILED]))
		return path_of("did not start");
	if (text_equal(outcome, step_outcome_names[STEP_INTERRUPTED]))
		return path_of("was interrupted");
	return path_of("ended with %" PRId64, exit_code);
}

static void compare_output(struct run *run, const struct replayed_process *process,
			   const struct input *input)
{
	static const char *const streams[] = { "output", "error output" };
	struct output_digest recorded;
	if (!process->is_whole || !field_get_struct(input->fields, IF_DIGEST, &recorded))
		return;
	const struct output_digest *own = &process->digest;
	for (size_t i = 0; i < COUNT(streams); i++)
		if (own->bytes[i] != recorded.bytes[i])
			report_difference(&run->report, input->step, DIFFERS_IN_OUTPUT, MILD,
					  "its %s differs: %" PRIu64 " bytes, where %" PRIu64
					  " were recorded",
					  streams[i], own->bytes[i], recorded.bytes[i]);
		else if (own->checksums[i] != recorded.checksums[i])
			report_difference(&run->report, input->step, DIFFERS_IN_OUTPUT, MILD,
					  "its %s differs, though it has the recorded length",
					  streams[i]);
}

static void compare_end(struct run *run, struct replayed_process *process,
			const struct input *input)
{
	const char *outcome = field_get_text(input->fields, IF_OUTCOME);
	struct path then =
		describe_end(outcome, (int64_t)field_get_u64(input->fields, IF_EXIT_CODE));
	int64_t deadline = deadline_in(patience_for(input->time_ms - process->recorded_start_ms));
	while (!process->has_ended && waitq_wait(&process->changed, deadline))
		continue;
	struct path now = describe_end(step_outcome_names[process->outcome], process->exit_code);
	if (!process->has_ended) {
		kill_process(run, process);
		now = path_of("did not end in time, and was killed");
	}
	if (!text_equal(now.text, then.text))
		report_difference(&run->report, input->step, DIFFERS_IN_EXIT, GRAVE,
				  "it %s, where the recorded one %s", now.text, then.text);
	compare_output(run, process, input);
}

int run_exit(struct run *run, const struct input *input, struct error *err)
{
	struct replayed_process *process = find_process(run, input);
	if (!process)
		return 0;
	const char *outcome = field_get_text(input->fields, IF_OUTCOME);
	if (text_equal(outcome, step_outcome_names[STEP_INTERRUPTED]))
		kill_process(run, process);
	else
		compare_end(run, process, input);
	drop_process(run, process);
	return 0;
}

void run_settle(struct run *run, const struct input *last)
{
	if (run->processes)
		await_output(run, run->processes->prev, INT64_MAX, run_gap(run, last));
}
