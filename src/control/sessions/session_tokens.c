#include "control/sessions/session_tokens.h"

#include "base/clock.h"
#include "control/accounts/caller.h"

int check_session_not_revoked(struct db *db, const char *key_id, const char *sandbox_id,
			      const char *session_id, struct error *err)
{
	int64_t revoked_at = 0;
	if (*session_id && session_revoked_at(db, sandbox_id, session_id, &revoked_at, err) < 0)
		return -1;
	if (revoked_at)
		return error_set(err, ERR_UNAUTHORIZED, "the session is revoked");
	return check_key_not_revoked(db, key_id, err);
}

int session_authenticate(struct db *db, const char *id, const char *token, struct session *session,
			 struct error *err)
{
	int found = session_find_by_token(db, digest_of(bytes_of_text(token)).hex, session, err);
	if (found < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	if (found < 0 || session->token_expires_at < wall_ms())
		return error_set(err, ERR_UNAUTHORIZED,
				 "the stream token is unknown, replaced or expired");
	if (check_session_not_revoked(db, session->key_id, session->sandbox_id, session->id, err) <
	    0)
		return -1;
	if (id && !text_equal(session->id, id))
		return error_set(err, ERR_FORBIDDEN, "this token opens another stream");
	return 0;
}
