#include "control/ports.h"

#include "control/accounts.h"
#include "control/limits.h"
#include "control/private.h"
#include "control/sandboxes.h"
#include "control/sessions.h"

int exposure_record(struct db *db, struct exposure *wish, struct error *err)
{
	struct exposure before;
	if (exposure_find(db, wish->sandbox_id, wish->port, &before, err) < 0)
		return -1;
	wish->updated_at = wall_ms();
	wish->created_at = before.created_at ? before.created_at : wish->updated_at;
	return exposure_put(db, wish, err);
}

int ports_set(struct control *control, const struct caller *caller,
	      const struct idempotency *idempotency, struct exposure *wish, struct error *err)
{
	struct db *db = control->db;
	scoped(transaction) transaction = { 0 };
	scoped(sandbox) sandbox = { 0 };
	struct replay replay;
	if (check_range("port", wish->port, 1, UINT16_MAX, err) < 0 ||
	    transaction_begin(&transaction, db, DURABLE, err) < 0 ||
	    sandboxes_get(control, caller, wish->sandbox_id, &sandbox, err) < 0)
		return -1;
	int seen = replay_check(control, caller, idempotency,
				json_pack("[sIib]", sandbox.id, (json_int_t)wish->port,
					  wish->protocol, wish->is_public != 0),
				&replay, err);
	if (seen) /* a late repeat must not undo what has been done since */
		return seen < 0 ? -1 : exposure_find(db, sandbox.id, wish->port, wish, err);
	if (exposure_record(db, wish, err) < 0 ||
	    replay_remember(control, &replay, sandbox.id, err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return -1;
	visits_review(control, sandbox.id);
	return 0;
}

int ports_list(struct control *control, const struct caller *caller, const char *sandbox_id,
	       struct records *exposures, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(control, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	return exposure_list(control->db, sandbox_id, exposures, err);
}

int ports_authenticate(struct control *control, const char *token, struct pass *pass,
		       struct error *err)
{
	scoped(session) session = { 0 };
	scoped(sandbox) sandbox = { 0 };
	struct caller caller;
	if (text_after(token, STREAM_TOKEN_PREFIX)) {
		if (sessions_authenticate(control, NULL, token, &session, err) < 0)
			return -1;
		if (session.port != pass->port || !text_equal(session.sandbox_id, pass->sandbox_id))
			return error_set(err, ERR_FORBIDDEN, "this token is not for this port");
		*pass = pass_of_session(&session);
		return 0;
	}
	if (accounts_authenticate(control, token, SURFACE_NATIVE, &caller, err) < 0 ||
	    sandboxes_get(control, &caller, pass->sandbox_id, &sandbox, err) < 0)
		return -1;
	text_copy(pass->key_id, caller.key_id);
	return 0;
}
