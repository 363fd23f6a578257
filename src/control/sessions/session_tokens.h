/* Checks the token that opens one session. */
#pragma once

#include "store/tables/sandboxes/sessions.h"

#define STREAM_TOKEN_PREFIX "dpt_"

/* Finds the session of a token. Unless `id` is NULL, it must be that session. */
int session_authenticate(struct db *db, const char *id, const char *token, struct session *session,
			 struct error *err);

/* ERR_UNAUTHORIZED if the session or the API key behind it is revoked. `session_id` may be "". */
int check_session_not_revoked(struct db *db, const char *key_id, const char *sandbox_id,
			      const char *session_id, struct error *err);
