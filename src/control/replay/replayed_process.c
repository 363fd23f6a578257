#include "control/replay/replayed_process.h"

#include "control/sessions/steps/process_steps.h"

static void end(struct replayed_process *process, enum step_outcome outcome)
{
	process->outcome = outcome;
	process->has_ended = true;
	waitq_wake(&process->changed);
}

static void read_to_end(void *arg)
{
	struct replayed_process *process = arg;
	while (!process->has_ended) {
		const struct process_output *batch;
		if (listener_next(&process->listener, NEVER, &batch, &(struct error){ 0 }) <= 0) {
			end(process, STEP_INTERRUPTED);
			break;
		}
		for (size_t i = 0; i < batch->count; i++)
			output_digest_add(&process->digest, &batch->chunks[i]);
		process->last_output_at = now_ms();
		waitq_wake(&process->changed);
		if (batch->ended) {
			process->exit_code = process_exit_code(&batch->status);
			end(process, process_outcome(&batch->status));
		}
	}
	listener_clear(&process->listener);
}

int replayed_process_start(struct replayed_process *process, struct broadcasts *broadcasts,
			   const struct caller *caller, struct session *session, struct error *err)
{
	int started = listener_start(&process->listener, broadcasts, caller, session, err);
	text_copy(process->id, session->id);
	text_copy(process->sandbox_id, session->sandbox_id);
	process->is_whole = true;
	if (started == 0)
		return task_start(&process->reader, read_to_end, process, err);
	end(process, STEP_FAILED);
	return err->kind == ERR_PRECONDITION ? 0 : -1;
}

int replayed_process_join(struct replayed_process *process, struct broadcasts *broadcasts,
			  const struct caller *caller, const char *sandbox_id, struct error *err)
{
	text_copy(process->id, process->recorded_id);
	text_copy(process->sandbox_id, sandbox_id);
	const struct process_ref ref = { process->sandbox_id, process->id };
	if (listener_join(&process->listener, broadcasts, caller, ref, err) < 0)
		return -1;
	return task_start(&process->reader, read_to_end, process, err);
}

void replayed_process_clear(struct replayed_process *process)
{
	task_clear(&process->reader);
	listener_clear(&process->listener);
}

int64_t replayed_process_output_bytes(const struct replayed_process *process)
{
	return (int64_t)(process->digest.bytes[0] + process->digest.bytes[1]);
}
