/* What the routes for commands and for the other sessions share. */
#pragma once

#include "api/native/request.h"
#include "control/sessions/sessions.h"

struct session session_wish(const struct request *request, enum session_kind kind);
int read_command(const json_t *body, struct session *wish, struct error *err);
int read_terminal_size(const json_t *object, struct terminal_size *size, struct error *err);
json_t *attach_view(const struct session *session, const struct secret *token);

static inline const char *session_state_name(const struct session *session)
{
	return session->revoked_at ? "revoked" : session_state_names[session->state];
}

static inline struct process_ref process_in_path(const struct request *request)
{
	return (struct process_ref){ request->params[0], request->params[1] };
}
