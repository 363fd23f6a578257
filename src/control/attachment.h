/* One reader of a command's output. While it lasts, the process waits for it rather than lose a
 * byte; it carries on across a pause, a suspend or a lost connection to the guest. */
#pragma once

#include "control/control.h"

struct attachment;

int attachment_check_token(struct control *control, const char *session_id, const char *token,
			   struct error *err);

/* The token opens this session and nothing else. Waits a while for a sandbox that is coming up. */
struct attachment *attachment_open(struct control *control, const char *session_id,
				   const char *token, struct error *err);
void attachment_close(struct attachment *attachment);
DEFINE_OWNED(attachment, attachment_close);

/* Starts the command, unless that has been done. ERR_PRECONDITION if it cannot start. */
int attachment_start(struct attachment *attachment, uint32_t *pid, struct error *err);

/* Returns 1 with what follows chunk `after`, or 0 if nothing came for some seconds. Fails with
 * ERR_UNAUTHORIZED once the API key behind the token is revoked. */
int attachment_read(struct attachment *attachment, uint64_t after, struct process_output *output,
		    struct error *err);
