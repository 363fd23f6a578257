/* Sessions: a command, a terminal, a watch or a port, and the token that opens just that. Creating
 * one only records it. A command starts when it is first attached (control/sessions/attachment.h),
 * so that no output can be missed. */
#pragma once

#include "base/fiber.h"
#include "control/accounts/accounts.h"
#include "control/sessions/attachment.h"
#include "control/sessions/connections.h"
#include "control/sessions/session_tokens.h"

#define SESSION_LIFETIME HOURS(24)

/* What requests about sessions, processes and ports are carried out with. */
struct sessions {
	struct db *db;
	struct node *node;
	struct accounts *accounts;
	struct sandboxes *sandboxes;
	struct attachments *attachments;
	struct connections *connections;
	struct transcripts *transcripts;
	/* For processes_write_in_turn; zero at first. */
	json_t *busy_inputs;
	struct waitq input_turn_came;
};

/* Both give the session a new token, which replaces any earlier one. To create one, fill in its
 * sandbox, its kind and what that kind takes. */
int sessions_create(struct sessions *sessions, const struct caller *caller,
		    const struct idempotency *idempotency, struct session *session,
		    struct secret *token, struct error *err);
int sessions_renew_token(struct sessions *sessions, const struct caller *caller,
			 struct process_ref ref, struct session *session, struct secret *token,
			 struct error *err);

int sessions_get(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		 struct session *session, struct error *err);

/* `kind` is a name, or "" for all. */
int sessions_list(struct sessions *sessions, const struct caller *caller, const char *sandbox_id,
		  const char *kind, const struct page *page, struct records *found,
		  struct error *err);

/* For a session that a caller has been found to reach. */
int sessions_signal(struct sessions *sessions, const struct session *session, int number,
		    bool whole_tree, struct error *err);

/* Ends its streams and its token. A terminal is hung up; a command runs on. */
int sessions_revoke(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		    struct session *session, struct error *err);

/* Finds the session of a token, which must be `id` unless that is NULL. */
int sessions_authenticate(struct sessions *sessions, const char *id, const char *token,
			  struct session *session, struct error *err);
