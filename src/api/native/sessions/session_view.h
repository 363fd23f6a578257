/* How a session appears in replies, and how a path names one. */
#pragma once

#include "api/native/request.h"
#include "control/sessions/sessions.h"
#include "schema/schema.h"

extern const struct schema session_schema, session_kind_schema, session_state_schema, attach_schema;

/* `token` is NULL but for a new session. */
json_t *session_view(const struct session *session, const struct secret *token);
json_t *attach_view(const struct session *session, const struct secret *token);

static inline const char *session_state_name(const struct session *session)
{
	return session->revoked_at ? "revoked" : session_state_names[session->state];
}

static inline struct process_ref process_in_path(const struct request *request)
{
	return (struct process_ref){ request->params[0], request->params[1] };
}
