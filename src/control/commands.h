/* Commands and their processes. Creating a command only records it: it starts when its stream is
 * first attached (control/attachment.h), so that no output can be missed. */
#pragma once

#include "control/control.h"
#include "store/sessions.h"

#define STREAM_TOKEN_PREFIX "dpt_"
#define SESSION_LIFETIME HOURS(24)

struct command_request {
	json_t *argv, *env;     /* borrowed; env may be NULL */
	const char *cwd, *user; /* may be NULL */
	int64_t timeout_ms;     /* 0 for none */
	bool interactive;       /* keeps standard input open */
};

/* Both give the session a new stream token, which replaces any earlier one. */
int commands_create(struct control *control, const struct caller *caller,
		    const struct idempotency *idempotency, const char *sandbox_id,
		    const struct command_request *request, struct session *session,
		    struct secret *token, struct error *err);
int commands_renew_token(struct control *control, const struct caller *caller,
			 struct process_ref ref, struct session *session, struct secret *token,
			 struct error *err);

/* What was asked for comes from our records; only the status is the guest's word. */
struct process {
	struct session session;
	struct process_status status;
};
void process_clear(struct process *process);

int processes_get(struct control *control, const struct caller *caller, struct process_ref ref,
		  struct process *process, struct error *err);

/* Calls `visit` for those that run, in order of id from after `after`, until it returns false. */
int processes_visit(struct control *control, const struct caller *caller, const char *sandbox_id,
		    const char *after, bool (*visit)(void *context, const struct process *),
		    void *context, struct error *err);

/* A signal goes to the process group; a kill ends every descendant, however it has detached. */
int processes_signal(struct control *control, const struct caller *caller, struct process_ref ref,
		     int64_t number, struct error *err);
int processes_kill(struct control *control, const struct caller *caller, struct process_ref ref,
		   struct error *err);
int processes_write(struct control *control, const struct caller *caller, struct process_ref ref,
		    const struct process_input *input, struct error *err);
