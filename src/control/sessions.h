/* Sessions: a command, a terminal, a watch or a port, and the token that opens just that. Creating
 * one only records it. A command starts when it is first attached (control/attachment.h), so that
 * no output can be missed. */
#pragma once

#include "control/control.h"
#include "store/sessions.h"

#define STREAM_TOKEN_PREFIX "dpt_"
#define SESSION_LIFETIME HOURS(24)

/* Both give the session a new token, which replaces any earlier one. To create one, fill in its
 * sandbox, its kind and what that kind takes. */
int sessions_create(struct control *control, const struct caller *caller,
		    const struct idempotency *idempotency, struct session *session,
		    struct secret *token, struct error *err);
int sessions_renew_token(struct control *control, const struct caller *caller,
			 struct process_ref ref, struct session *session, struct secret *token,
			 struct error *err);

int sessions_get(struct control *control, const struct caller *caller, struct process_ref ref,
		 struct session *session, struct error *err);

/* `kind` is a name, or "" for all. */
int sessions_list(struct control *control, const struct caller *caller, const char *sandbox_id,
		  const char *kind, const struct page *page, struct records *sessions,
		  struct error *err);

/* Ends its streams and its token. A terminal is hung up; a command runs on. */
int sessions_revoke(struct control *control, const struct caller *caller, struct process_ref ref,
		    struct session *session, struct error *err);

/* Finds the session of a token, which must be `id` unless that is NULL. */
int sessions_authenticate(struct control *control, const char *id, const char *token,
			  struct session *session, struct error *err);
