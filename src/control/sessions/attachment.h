/* The one reader of a command, a terminal or a watch. While it lasts, a process waits for it rather
 * than lose a byte; it carries on across a pause, a suspend or a lost connection to the guest. */
#pragma once

#include "control/egress/contexts.h"
#include "control/sandboxes/sandboxes.h"
#include "control/sessions/steps/transcripts.h"
#include "store/tables/sandboxes/sessions.h"

struct attachments;
struct attachments *attachments_new(struct db *db, struct node *node, struct sandboxes *sandboxes,
				    struct egress_contexts *egress,
				    struct transcripts *transcripts);

bool attachment_exists(const struct attachments *attachments, const struct session *session);
bool attachment_is_writing(const struct attachments *attachments, const struct session *session);

/* These interrupt the readers, which then find out why. */
void attachment_revoke(struct attachments *attachments, const struct session *session);
void attachments_end(struct attachments *attachments, const char *sandbox_id);

struct attachment;

enum attachment_role {
	ONLY_READS,
	ALSO_WRITES,
	WRITES_WITHOUT_WAKING, /* until it sends input or a signal */
	READS_FOR_LISTENERS,   /* control/sessions/broadcast.h */
};

/* The token opens this session and nothing else. Waits a while for a sandbox that is coming up. */
struct attachment *attachment_open(struct attachments *attachments, const char *session_id,
				   const char *token, enum attachment_role role, struct error *err);
const struct session *attachment_session(const struct attachment *attachment);
void attachment_close(struct attachment *attachment);
DEFINE_OWNED(attachment, attachment_close);

/* Starts the command, unless that has been done. ERR_PRECONDITION if it cannot start. */
int attachment_start(struct attachment *attachment, uint32_t *pid, struct error *err);

/* Returns 1 with what follows chunk `after`, or 0 if nothing came for some seconds. Fails with
 * ERR_UNAUTHORIZED once the session or the API key behind it is revoked. */
int attachment_read(struct attachment *attachment, uint64_t after, struct process_output *output,
		    struct error *err);

/* Fails unless a guest that cannot be reached now may be reached later. */
int attachment_check(struct attachment *attachment, struct error *err);

/* Another fiber may call these once the command has started. They wake the sandbox and wait for
 * it, and each byte arrives once. */
int attachment_write(struct attachment *attachment, struct bytes data, struct error *err);
int attachment_end_input(struct attachment *attachment, struct error *err);
int attachment_resize(struct attachment *attachment, struct terminal_size size, struct error *err);
int attachment_signal(struct attachment *attachment, int64_t number, struct error *err);
