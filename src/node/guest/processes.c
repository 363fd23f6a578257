#include "node/guest/processes.h"

#include <errno.h>

#include "base/alloc.h"
#include "wire/fields.h"
#include "wire/frame.h"

#define ANSWER_TIMEOUT SECONDS(30)
#define EXIT_CODE_MAX 255
#define PROCESSOR_SHARE_MAX 10000

/* A reader keeps the record of an exited process beyond AGENT_EXITED_MAX. */
#define PROCESSES_MAX (2 * AGENT_RUNNING_MAX + AGENT_EXITED_MAX)

static struct agent_call call_about(enum agent_message type, const char *process)
{
	struct agent_call call = { .type = type };
	field_put_text(&call.request, AF_ID, process);
	return call;
}

static int ask(struct guest_link *link, struct agent_call *call, struct error *err)
{
	return guest_link_call(link, call, deadline_in(ANSWER_TIMEOUT), err);
}

static int malformed(struct error *err)
{
	return error_set(err, ERR_INTERNAL, "the guest's agent sent a malformed answer");
}

int guest_start_init(struct guest_link *link, struct error *err)
{
	scoped(agent_call) call = { .type = AGENT_START_INIT };
	int64_t deadline = deadline_in(AGENT_INIT_WAIT_MAX + ANSWER_TIMEOUT);
	if (guest_link_call(link, &call, deadline, err) == 0)
		return 0;
	if (call.refused)
		return error_set(err, ERR_PRECONDITION, "the image's init ended while it started");
	return error_wrap(err, "start the image's init");
}

/* The error's text is made of our words and the caller's, never of the guest's. */
static int explain_failed_start(const struct process_spec *spec, enum agent_step step,
				struct error *err)
{
	int errnum = err->errnum;
	const char *why = strerror(errnum);
	const char *reason;
	switch (step) {
	case STEP_EXEC:
		error_set(err, ERR_PRECONDITION, "cannot run '%.200s': %s", spec->argv.items[0],
			  why);
		reason = errnum == ENOENT ? "program_not_found" : "program_not_executable";
		break;
	case STEP_CWD:
		error_set(err, ERR_PRECONDITION, "cannot enter directory '%.200s': %s",
			  spec->cwd ? spec->cwd : "/", why);
		reason = "bad_cwd";
		break;
	case STEP_USER:
		error_set(err, ERR_PRECONDITION, "cannot become user '%.200s': %s",
			  spec->user ? spec->user : "root",
			  errnum == ENOENT ? "no such user" : why);
		reason = "bad_user";
		break;
	default:
		error_set(err, ERR_PRECONDITION, "cannot start a process: %s",
			  errnum == EAGAIN ? "the sandbox has as many as it may" : why);
		reason = "no_resources";
	}
	error_add_detail(err, "reason", "%s", reason);
	return -1;
}

static void put_size(struct agent_call *call, struct terminal_size size)
{
	field_put_u64(&call->request, AF_COLUMNS, size.columns);
	field_put_u64(&call->request, AF_ROWS, size.rows);
}

int guest_process_spawn(struct guest_link *link, const char *process,
			const struct process_spec *spec, uint32_t *pid, struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_SPAWN, process);
	field_put_texts(&call.request, AF_ARG, &spec->argv);
	field_put_texts(&call.request, AF_ENV, &spec->env);
	field_put_u64(&call.request, AF_SHARED_ENV, spec->shared_env_count);
	field_put_text(&call.request, AF_CWD, spec->cwd);
	field_put_text(&call.request, AF_USER, spec->user);
	field_put_u64(&call.request, AF_TIMEOUT_MS, (uint64_t)spec->timeout_ms);
	field_put_u64(&call.request, AF_STDIN, spec->keep_stdin_open);
	field_put_u64(&call.request, AF_SPARES_CHILDREN, spec->timeout_spares_children);
	put_size(&call, spec->terminal);
	if (ask(link, &call, err) < 0) {
		if (call.refused)
			return explain_failed_start(spec, call.step, err);
		return -1;
	}
	*pid = (uint32_t)field_get_u64(buffer_bytes(&call.reply), AF_PID);
	return 0;
}

static int64_t read_time(struct bytes fields, enum agent_field number)
{
	uint64_t ms = field_get_u64(fields, number);
	return (int64_t)lesser(ms, LATEST_TIME_MS);
}

static int read_status(struct bytes fields, struct process_status *status, struct error *err)
{
	const char *id = field_get_text(fields, AF_ID);
	uint64_t outcome = field_get_u64(fields, AF_OUTCOME);
	uint64_t code = field_get_u64(fields, AF_CODE);
	if (!id || outcome > OUTCOME_TIMED_OUT || code > EXIT_CODE_MAX)
		return malformed(err);
	*status = (struct process_status){
		.pid = (uint32_t)field_get_u64(fields, AF_PID),
		.outcome = (enum agent_outcome)outcome,
		.code = (int)code,
		.oom_killed = field_get_u64(fields, AF_OOM_KILLED),
		.disk_full = field_get_u64(fields, AF_DISK_FULL),
		.ended_ms = read_time(fields, AF_ENDED_MS),
		.idle_since_ms = read_time(fields, AF_IDLE_SINCE_MS),
	};
	if (!text_copy(status->id, id))
		return malformed(err);
	return 0;
}

/* Finds the chunks and the final status in `output->storage`. */
static int parse_output(struct process_output *output, struct error *err)
{
	struct bytes rest = buffer_bytes(&output->storage);
	output->first = field_get_u64(rest, AF_FIRST);
	size_t room = 0;
	for (struct field field; field_next(&rest, &field);) {
		if (field.number == AF_PROCESS) {
			output->ended = true;
			if (read_status(field.value, &output->status, err) < 0)
				return -1;
			if (output->status.outcome == OUTCOME_RUNNING)
				return malformed(err);
		} else if (field.number == AF_STDOUT || field.number == AF_STDERR) {
			if (output->count == room) {
				room = 2 * room + 8;
				output->chunks =
					xrealloc(output->chunks, room * sizeof(*output->chunks));
			}
			output->chunks[output->count++] =
				(struct output_piece){ field.number == AF_STDERR, field.value };
		}
	}
	return 0;
}

int guest_process_read(struct guest_link *link, const char *process, uint64_t after,
		       int64_t deadline, struct process_output *output, struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_READ, process);
	field_put_u64(&call.request, AF_AFTER, after);
	if (guest_link_call(link, &call, deadline, err) < 0)
		return -1;
	output->storage = call.reply;
	call.reply = (struct buffer){ 0 };
	if (parse_output(output, err) < 0)
		return -1;

	/* An answer must bring something: output, a gap or the end. */
	if (!output->count && !output->ended && output->first == after + 1)
		return malformed(err);
	if (!output->first || output->first > CHUNK_NUMBER_MAX - output->count)
		return malformed(err);
	return 0;
}

void guest_process_detach(struct guest_link *link, const char *process)
{
	if (!link)
		return;
	scoped(agent_call) call = call_about(AGENT_DETACH, process);
	guest_link_tell(link, &call);
}

static int explain_failed_write(bool has_offset, struct error *err)
{
	if (err->errnum == EPIPE)
		return error_set(err, ERR_CONFLICT, "the process's standard input is closed");
	if (err->errnum == ERANGE)
		return error_field(err, "offset", "offset lies beyond the input written so far");
	if (err->errnum == EBUSY)
		return error_set(err, ERR_BUSY, "another write to this process is under way");
	if (err->kind == ERR_TIMEOUT)
		error_set(err, ERR_BUSY, "the process is not reading its input");
	if (has_offset || err->kind == ERR_NOT_FOUND)
		return -1;
	/* Without an offset, the write is not safe to send again. */
	return error_set(err, ERR_CONFLICT, "%s; some of the data may yet be written", err->text);
}

static struct bytes take_piece(struct bytes *input)
{
	struct bytes piece = bytes_of(input->at, lesser(input->len, AGENT_INPUT_MAX));
	bytes_split(input, marker_free_length(piece), &piece);
	return piece;
}

int guest_process_write(struct guest_link *link, const char *process,
			const struct process_input *input, uint64_t *written_in_all,
			struct error *err)
{
	bool has_offset = input->offset >= 0;
	if (!link) {
		guest_not_running(err);
		return explain_failed_write(has_offset, err);
	}
	owned(guest_link) held = guest_link_hold(link); /* from one piece to the next */
	int64_t deadline = deadline_in(ANSWER_TIMEOUT);
	uint64_t offset = (uint64_t)input->offset;
	struct bytes rest = input->data;
	do {
		struct bytes piece = take_piece(&rest);
		scoped(agent_call) call = call_about(AGENT_INPUT, process);
		field_put(&call.request, AF_DATA, piece);
		if (has_offset)
			field_put_u64(&call.request, AF_OFFSET, offset);
		field_put_u64(&call.request, AF_CLOSE, input->close && !rest.len);
		if (guest_link_call(held, &call, deadline, err) < 0)
			return explain_failed_write(has_offset, err);
		offset += piece.len;
		uint64_t claimed = field_get_u64(buffer_bytes(&call.reply), AF_OFFSET);
		*written_in_all = claimed % (INT64_MAX / 2); /* callers add to it */
	} while (rest.len);
	return 0;
}

int guest_process_resize(struct guest_link *link, const char *process, struct terminal_size size,
			 struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_RESIZE, process);
	put_size(&call, size);
	return ask(link, &call, err);
}

int guest_process_signal(struct guest_link *link, const char *process, int number, bool whole_tree,
			 struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_SIGNAL, process);
	field_put_u64(&call.request, AF_SIGNAL, (uint64_t)number);
	field_put_u64(&call.request, AF_WHOLE_TREE, whole_tree);
	return ask(link, &call, err);
}

int guest_process_list(struct guest_link *link, const char *process, struct process_list *list,
		       struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_DESCRIBE, process);
	if (ask(link, &call, err) < 0)
		return -1;
	size_t most = process ? 1 : PROCESSES_MAX;
	list->items = xzalloc(most * sizeof(*list->items));
	struct bytes rest = buffer_bytes(&call.reply);
	for (struct field field; field_next(&rest, &field);) {
		if (field.number != AF_PROCESS)
			continue;
		if (list->count == most)
			return malformed(err);
		if (read_status(field.value, &list->items[list->count], err) < 0)
			return -1;
		list->count++;
	}
	if (process && !list->count)
		return malformed(err);
	return 0;
}

int guest_recall_usage(struct guest_link *link, struct usage_history *history, struct error *err)
{
	scoped(agent_call) call = { .type = AGENT_USAGE };
	if (ask(link, &call, err) < 0)
		return -1;
	history->count = 0;
	struct bytes rest = buffer_bytes(&call.reply);
	for (struct field field; field_next(&rest, &field);) {
		if (field.number != AF_SAMPLE)
			continue;
		struct usage_sample sample;
		if (history->count == COUNT(history->samples) || field.value.len < sizeof(sample))
			return malformed(err);
		memcpy(&sample, field.value.at, sizeof(sample));
		sample.time_ms = lesser(sample.time_ms, LATEST_TIME_MS);
		sample.processor_share = lesser(sample.processor_share, PROCESSOR_SHARE_MAX);
		history->samples[history->count++] = sample;
	}
	return 0;
}

int guest_read_activity(struct guest_link *link, struct guest_activity *activity, struct error *err)
{
	scoped(agent_call) call = { .type = AGENT_ACTIVITY };
	if (ask(link, &call, err) < 0)
		return -1;
	activity->has_changed_files = field_get_u64(buffer_bytes(&call.reply), AF_HAS_CHANGED);
	activity->busy_ms = field_get_u64(buffer_bytes(&call.reply), AF_BUSY_MS);
	return 0;
}
