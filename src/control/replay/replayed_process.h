/* A process of a replay. A fiber reads its output, so that input can be timed by that. */
#pragma once

#include "base/task.h"
#include "control/sessions/broadcast.h"

/* Zero it, and set `recorded_id`. It must stay where it is. */
struct replayed_process {
	char recorded_id[ID_SIZE];
	char id[ID_SIZE], sandbox_id[ID_SIZE];
	int64_t step, recorded_start_ms;
	bool is_whole; /* all of its output has been seen, so the digest counts */

	struct listener listener;
	struct task reader;
	struct output_digest digest;
	int64_t last_output_at;
	int64_t shortfall; /* of its output, against the recording's at the last input */
	bool has_ended;
	enum step_outcome outcome;
	int exit_code;
	struct waitq changed;
	struct replayed_process *prev, *next;
};

/* A command that cannot start has ended, with STEP_FAILED. */
int replayed_process_start(struct replayed_process *process, struct broadcasts *broadcasts,
			   const struct caller *caller, struct session *session, struct error *err);
/* For a process that was running at the replay's first step. */
int replayed_process_join(struct replayed_process *process, struct broadcasts *broadcasts,
			  const struct caller *caller, const char *sandbox_id, struct error *err);
void replayed_process_clear(struct replayed_process *process); /* it runs on */

int64_t replayed_process_output_bytes(const struct replayed_process *process);
