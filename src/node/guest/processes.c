/* The local node's process calls: each is put to the guest's agent, whose answer is checked. */
#include <errno.h>

#include "base/alloc.h"
#include "node/local/local_private.h"
#include "wire/fields.h"
#include "wire/frame.h"

#define ANSWER_TIMEOUT SECONDS(30)

static struct agent_call call_about(enum agent_message type, struct process_ref ref)
{
	struct agent_call call = { .type = type };
	field_put_text(&call.request, AF_ID, ref.process);
	return call;
}

int local_ask(struct node *node, const char *sandbox, struct agent_call *call, int64_t deadline,
	      struct error *err)
{
	struct instance *busy;
	while ((busy = resident_instance(local_of(node), sandbox)) && busy->holding_calls &&
	       waitq_wait(&busy->changed, deadline))
		continue;
	struct resident *resident = resident_find(local_of(node), sandbox);
	if (!resident || !resident->machine.accepting)
		return error_set(err, ERR_UNAVAILABLE, "the sandbox is not running");

	owned(instance) instance = instance_hold(resident->machine.instance);
	bool counts =
		call->type != AGENT_READ && call->type != AGENT_PULL && call->type != AGENT_PUSH;
	instance->calls += counts;
	int result = instance_ask(instance, call, deadline, err);
	instance->calls -= counts;
	if (instance->holding_calls)
		waitq_wake(&instance->changed);
	if (result == 0)
		return 0;
	if (call->refused && call->step == STEP_FIND_PROCESS)
		return error_set(err, ERR_NOT_FOUND, "no such process");
	return -1;
}

static int garbled(struct error *err)
{
	return error_set(err, ERR_INTERNAL, "the guest's agent sent a malformed answer");
}

/* The words are ours and the caller's, never the guest's. */
static int explain_failed_start(const struct process_spec *spec, enum agent_step step,
				struct error *err)
{
	int number = err->errnum;
	const char *why = strerror(number), *reason;
	if (step == STEP_EXEC) {
		error_set(err, ERR_PRECONDITION, "cannot run '%.200s': %s", spec->argv.items[0],
			  why);
		reason = number == ENOENT ? "program_not_found" : "program_not_executable";
	} else if (step == STEP_CWD) {
		error_set(err, ERR_PRECONDITION, "cannot enter directory '%.200s': %s",
			  spec->cwd ? spec->cwd : "/", why);
		reason = "bad_cwd";
	} else if (step == STEP_USER) {
		error_set(err, ERR_PRECONDITION, "cannot become user '%.200s': %s",
			  spec->user ? spec->user : "root",
			  number == ENOENT ? "no such user" : why);
		reason = "bad_user";
	} else {
		error_set(err, ERR_PRECONDITION, "cannot start a process: %s",
			  number == EAGAIN ? "the sandbox has as many as it may" : why);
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

int local_spawn(struct node *node, struct process_ref ref, const struct process_spec *spec,
		uint32_t *pid, struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_SPAWN, ref);
	field_put_texts(&call.request, AF_ARG, &spec->argv);
	field_put_texts(&call.request, AF_ENV, &spec->env);
	field_put_text(&call.request, AF_CWD, spec->cwd);
	field_put_text(&call.request, AF_USER, spec->user);
	field_put_u64(&call.request, AF_TIMEOUT_MS, (uint64_t)spec->timeout_ms);
	field_put_u64(&call.request, AF_STDIN, spec->keep_stdin_open);
	field_put_u64(&call.request, AF_SPARES_CHILDREN, spec->timeout_spares_children);
	put_size(&call, spec->terminal);
	if (local_ask(node, ref.sandbox, &call, deadline_in(ANSWER_TIMEOUT), err) < 0) {
		if (!call.refused)
			return -1;
		return explain_failed_start(spec, call.step, err);
	}
	*pid = (uint32_t)field_get_u64(buffer_bytes(&call.reply), AF_PID);
	return 0;
}

static bool read_status(struct bytes fields, struct process_status *status)
{
	uint64_t outcome = field_get_u64(fields, AF_OUTCOME), code = field_get_u64(fields, AF_CODE);
	uint64_t ended_ms = field_get_u64(fields, AF_ENDED_MS);
	uint64_t idle_since_ms = field_get_u64(fields, AF_IDLE_SINCE_MS);
	const char *id = field_get_text(fields, AF_ID);
	*status = (struct process_status){
		.pid = (uint32_t)field_get_u64(fields, AF_PID),
		.outcome = (enum agent_outcome)outcome,
		.code = (int)code,
		.oom_killed = field_get_u64(fields, AF_OOM_KILLED),
		.ended_ms = (int64_t)lesser(ended_ms, LATEST_TIME_MS),
		.idle_since_ms = (int64_t)lesser(idle_since_ms, LATEST_TIME_MS),
	};
	return id && text_copy(status->id, id) && outcome <= OUTCOME_TIMED_OUT && code <= 255;
}

int local_read(struct node *node, struct process_ref ref, uint64_t after, int64_t deadline,
	       struct process_output *output, struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_READ, ref);
	field_put_u64(&call.request, AF_AFTER, after);
	if (local_ask(node, ref.sandbox, &call, deadline, err) < 0)
		return -1;
	output->storage = call.reply;
	call.reply = (struct buffer){ 0 };

	struct bytes rest = buffer_bytes(&output->storage);
	output->first = field_get_u64(rest, AF_FIRST);
	size_t room = 0;
	for (struct field field; field_next(&rest, &field);) {
		if (field.number == AF_PROCESS) {
			output->ended = true;
			if (!read_status(field.value, &output->status) ||
			    output->status.outcome == OUTCOME_RUNNING)
				return garbled(err);
		} else if (field.number == AF_STDOUT || field.number == AF_STDERR) {
			if (output->count == room)
				output->chunks =
					xrealloc(output->chunks,
						 (room = 2 * room + 8) * sizeof(*output->chunks));
			output->chunks[output->count++] =
				(struct output_piece){ field.number == AF_STDERR, field.value };
		}
	}
	/* An answer must bring something: output, a gap or the end. */
	bool empty = !output->count && !output->ended && output->first == after + 1;
	if (empty || !output->first || output->first > CHUNK_NUMBER_MAX - output->count)
		return garbled(err);
	return 0;
}

void local_detach(struct node *node, struct process_ref ref)
{
	const struct instance *instance = resident_instance(local_of(node), ref.sandbox);
	scoped(agent_call) call = call_about(AGENT_DETACH, ref);
	if (instance)
		agent_tell(instance->agent, &call);
}

/* Only with an offset is a write safe to send again. */
static int explain_failed_write(bool addressed, struct error *err)
{
	if (err->errnum == EPIPE)
		return error_set(err, ERR_CONFLICT, "the process's standard input is closed");
	if (err->errnum == ERANGE)
		return error_field(err, "offset", "offset lies beyond the input written so far");
	if (err->errnum == EBUSY)
		return error_set(err, ERR_BUSY, "another write to this process is under way");
	if (err->kind == ERR_TIMEOUT)
		error_set(err, ERR_BUSY, "the process is not reading its input");
	if (addressed || err->kind == ERR_NOT_FOUND)
		return -1;
	return error_set(err, ERR_CONFLICT, "%s; some of the data may yet be written", err->text);
}

int local_write(struct node *node, struct process_ref ref, const struct process_input *input,
		uint64_t *written_in_all, struct error *err)
{
	struct bytes rest = input->data, piece;
	int64_t deadline = deadline_in(ANSWER_TIMEOUT);
	do {
		uint64_t offset = (uint64_t)input->offset + (input->data.len - rest.len);
		bytes_split(
			&rest,
			marker_free_length(bytes_of(rest.at, lesser(rest.len, AGENT_INPUT_MAX))),
			&piece);
		scoped(agent_call) call = call_about(AGENT_INPUT, ref);
		field_put(&call.request, AF_DATA, piece);
		if (input->offset >= 0)
			field_put_u64(&call.request, AF_OFFSET, offset);
		field_put_u64(&call.request, AF_CLOSE, input->close && !rest.len);
		if (local_ask(node, ref.sandbox, &call, deadline, err) < 0)
			return explain_failed_write(input->offset >= 0, err);
		*written_in_all =
			field_get_u64(buffer_bytes(&call.reply), AF_OFFSET) % (INT64_MAX / 2);
	} while (rest.len);
	return 0;
}

int local_resize(struct node *node, struct process_ref ref, struct terminal_size size,
		 struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_RESIZE, ref);
	put_size(&call, size);
	return local_ask(node, ref.sandbox, &call, deadline_in(ANSWER_TIMEOUT), err);
}

int local_signal(struct node *node, struct process_ref ref, int number, bool whole_tree,
		 struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_SIGNAL, ref);
	field_put_u64(&call.request, AF_SIGNAL, (uint64_t)number);
	field_put_u64(&call.request, AF_WHOLE_TREE, whole_tree);
	return local_ask(node, ref.sandbox, &call, deadline_in(ANSWER_TIMEOUT), err);
}

int local_processes(struct node *node, struct process_ref ref, struct process_list *list,
		    struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_DESCRIBE, ref);
	if (local_ask(node, ref.sandbox, &call, deadline_in(ANSWER_TIMEOUT), err) < 0)
		return -1;
	/* A reader keeps an exited process's record beyond AGENT_EXITED_MAX. */
	size_t most = ref.process ? 1 : 2 * AGENT_RUNNING_MAX + AGENT_EXITED_MAX;
	list->items = xzalloc(most * sizeof(*list->items));
	struct bytes rest = buffer_bytes(&call.reply);
	for (struct field field; field_next(&rest, &field);) {
		if (field.number != AF_PROCESS)
			continue;
		if (list->count == most || !read_status(field.value, &list->items[list->count]))
			return garbled(err);
		list->count++;
	}
	if (ref.process && !list->count)
		return garbled(err);
	return 0;
}

int local_recall_usage(struct node *node, const char *sandbox, struct usage_history *history,
		       struct error *err)
{
	scoped(agent_call) call = { .type = AGENT_USAGE };
	if (local_ask(node, sandbox, &call, deadline_in(ANSWER_TIMEOUT), err) < 0)
		return -1;
	history->count = 0;
	struct bytes rest = buffer_bytes(&call.reply);
	for (struct field field; field_next(&rest, &field);) {
		struct usage_sample *sample = &history->samples[history->count];
		if (field.number != AF_SAMPLE)
			continue;
		if (history->count++ == COUNT(history->samples) ||
		    field.value.len < sizeof(*sample))
			return garbled(err);
		memcpy(sample, field.value.at, sizeof(*sample));
		sample->time_ms = lesser(sample->time_ms, LATEST_TIME_MS);
		sample->processor_share = lesser(sample->processor_share, 10000);
	}
	return 0;
}
