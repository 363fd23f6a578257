/* The processes of commands and terminals. */
#pragma once

#include "control/sessions/sessions.h"

/* What was asked for comes from our records; only the status is the guest's word. */
struct process {
	struct session session;
	struct process_status status;
};
void process_clear(struct process *process);

int processes_get(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		  struct process *process, struct error *err);

/* Finds the session of the newest process that has had this pid. */
int processes_find_by_pid(struct sessions *sessions, const struct sandbox *sandbox, int64_t pid,
			  struct session *session, struct error *err);
/* Calls `visit` for those that run, in order of id from after `after`, until it returns false. */
int processes_visit(struct sessions *sessions, const struct caller *caller, const char *sandbox_id,
		    const char *after, bool (*visit)(void *context, const struct process *),
		    void *context, struct error *err);

/* A signal goes to the process group; a kill ends every descendant, however it has detached. */
int processes_signal(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		     int64_t number, struct error *err);
int processes_kill(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		   struct error *err);
int processes_write(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		    const struct process_input *input, struct error *err);
/* A process takes one write at a time. This waits for the earlier ones, where that would fail. */
int processes_write_in_turn(struct sessions *sessions, const struct caller *caller,
			    struct process_ref ref, const struct process_input *input,
			    struct error *err);
int processes_resize(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		     struct terminal_size size, struct error *err);
