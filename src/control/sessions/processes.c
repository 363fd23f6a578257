#include "control/sessions/processes.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "control/sandboxes/access.h"

#define INPUT_TURN_TIMEOUT MINUTES(1)

void process_clear(struct process *process)
{
	session_clear(&process->session);
}

static int require_running(struct sessions *sessions, const struct caller *caller,
			   const char *sandbox_id, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (caller_find_sandbox(sessions->db, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	return access_await(sessions->sandboxes, sandbox_id, PLAIN_ACCESS, err);
}

static int require_process(struct sessions *sessions, const struct caller *caller,
			   struct process_ref ref, struct session *session, struct error *err)
{
	if (require_running(sessions, caller, ref.sandbox, err) < 0)
		return -1;
	return session_find(sessions->db, ref.sandbox, ref.process, session, err);
}

int processes_get(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		  struct process *process, struct error *err)
{
	scoped(process_list) found = { 0 };
	if (require_process(sessions, caller, ref, &process->session, err) < 0 ||
	    sessions->node->ops->processes(sessions->node, ref, &found, err) < 0)
		return -1;
	process->status = found.items[0];
	return 0;
}

int processes_find_by_pid(struct sessions *sessions, const struct sandbox *sandbox, int64_t pid,
			  struct session *session, struct error *err)
{
	return session_find_by_pid(sessions->db, sandbox->id, pid, session, err);
}

static int by_id(const void *a, const void *b)
{
	return strcmp(((const struct process_status *)a)->id,
		      ((const struct process_status *)b)->id);
}

int processes_visit(struct sessions *sessions, const struct caller *caller, const char *sandbox_id,
		    const char *after, bool (*visit)(void *context, const struct process *),
		    void *context, struct error *err)
{
	scoped(process_list) running = { 0 };
	if (require_running(sessions, caller, sandbox_id, err) < 0 ||
	    sessions->node->ops->processes(sessions->node, (struct process_ref){ sandbox_id, NULL },
					   &running, err) < 0)
		return -1;
	qsort(running.items, running.count, sizeof(*running.items), by_id);
	for (size_t i = 0; i < running.count; i++) {
		scoped(process) process = { .status = running.items[i] };
		if (process.status.outcome != OUTCOME_RUNNING ||
		    strcmp(process.status.id, after) <= 0)
			continue;
		after = running.items[i].id;
		fiber_share();
		if (session_find(sessions->db, sandbox_id, process.status.id, &process.session,
				 err) < 0) {
			if (err->kind != ERR_NOT_FOUND)
				return -1;
		} else if (!visit(context, &process)) {
			break;
		}
	}
	return 0;
}

int processes_signal(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		     int64_t number, struct error *err)
{
	scoped(session) session = { 0 };
	if (schema_check_integer(&signal_schema, "signal", number, err) < 0 ||
	    require_process(sessions, caller, ref, &session, err) < 0)
		return -1;
	return sessions_signal(sessions, &session, (int)number, false, err);
}

int processes_kill(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		   struct error *err)
{
	scoped(session) session = { 0 };
	if (require_process(sessions, caller, ref, &session, err) < 0)
		return -1;
	return sessions_signal(sessions, &session, SIGKILL, true, err);
}

int processes_write(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		    const struct process_input *input, struct error *err)
{
	scoped(session) session = { 0 };
	if (require_process(sessions, caller, ref, &session, err) < 0)
		return -1;
	if (attachment_is_writing(sessions->attachments, &session))
		return error_set(err, ERR_CONFLICT, "a WebSocket is writing to this process");
	if (input->close && session.columns)
		return error_field(err, "close", "a terminal stays open; send it Ctrl-D");
	scoped(transcript_hold) history = { 0 };
	if (transcripts_hold(sessions->transcripts, &session, &history, err) < 0)
		return -1;
	if (transcripts_admit_input(&history, input, err) < 0)
		return -1;
	return sessions->node->ops->write(sessions->node, ref, input, &(uint64_t){ 0 }, err);
}

int processes_write_in_turn(struct sessions *sessions, const struct caller *caller,
			    struct process_ref ref, const struct process_input *input,
			    struct error *err)
{
	if (!sessions->busy_inputs)
		sessions->busy_inputs = json_object();
	auto_free char *key = xformat("%s %s", ref.sandbox, ref.process);
	int64_t deadline = deadline_in(INPUT_TURN_TIMEOUT);
	while (json_object_get(sessions->busy_inputs, key))
		if (!waitq_wait(&sessions->input_turn_came, deadline))
			return error_set(err, ERR_BUSY, "the process is not reading its input");

	json_object_set_new(sessions->busy_inputs, key, json_true());
	int result = processes_write(sessions, caller, ref, input, err);
	json_object_del(sessions->busy_inputs, key);
	waitq_wake(&sessions->input_turn_came);
	return result;
}

int processes_resize(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		     struct terminal_size size, struct error *err)
{
	scoped(session) session = { 0 };
	if (require_process(sessions, caller, ref, &session, err) < 0)
		return -1;
	scoped(transcript_hold) history = { 0 };
	if (transcripts_hold(sessions->transcripts, &session, &history, err) < 0)
		return -1;
	transcript_note_resize(history.transcript, size);
	return sessions->node->ops->resize(sessions->node, ref, size, err);
}
