#include "control/sessions/ports.h"

int ports_set(struct sessions *sessions, const struct caller *caller,
	      const struct idempotency *idempotency, struct exposure *wish, struct error *err)
{
	struct db *db = sessions->db;
	scoped(transaction) transaction = { 0 };
	scoped(sandbox) sandbox = { 0 };
	struct idempotency_record record;
	if (check_range("port", wish->port, 1, UINT16_MAX, err) < 0 ||
	    transaction_begin(&transaction, db, DURABLE, err) < 0 ||
	    caller_find_sandbox(sessions->db, caller, wish->sandbox_id, &sandbox, err) < 0)
		return -1;
	json_t *meaning = json_pack("[sIib]", sandbox.id, (json_int_t)wish->port, wish->protocol,
				    wish->is_public != 0);
	enum request_status status =
		idempotency_check(db, caller, idempotency, meaning, &record, err);
	if (status == REQUEST_FAILED)
		return -1;
	if (status == REQUEST_REPEATED) /* a late repeat must not undo what has been done since */
		return exposure_find(db, sandbox.id, wish->port, wish, err);
	if (exposure_record(db, wish, err) < 0 ||
	    idempotency_remember(db, &record, sandbox.id, err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return -1;
	connections_review(sessions->connections, sandbox.id);
	return 0;
}

int ports_list(struct sessions *sessions, const struct caller *caller, const char *sandbox_id,
	       struct records *exposures, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (caller_find_sandbox(sessions->db, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	return exposure_list(sessions->db, sandbox_id, exposures, err);
}

static int authenticate_session(struct sessions *sessions, const char *token, struct grant *grant,
				struct error *err)
{
	scoped(session) session = { 0 };
	if (sessions_authenticate(sessions, NULL, token, &session, err) < 0)
		return -1;
	if (session.port != grant->port || !text_equal(session.sandbox_id, grant->sandbox_id))
		return error_set(err, ERR_FORBIDDEN, "this token is not for this port");
	*grant = grant_of_session(&session);
	return 0;
}

/* E2B's sandboxes have every port public, but their interpreter runs whatever it is sent. So that
 * port is public only if its owner has opened it by number. */
static int admit_anonymous(struct db *db, const struct grant *grant, struct error *err)
{
	if (grant->port != INTERPRETER_PORT)
		return 0;
	struct exposure exposure;
	if (exposure_find(db, grant->sandbox_id, grant->port, &exposure, err) < 0)
		return -1;
	if (!exposure.created_at)
		return refuse_private_port(err);
	return 0;
}

int ports_authenticate(struct sessions *sessions, const char *token, struct grant *grant,
		       struct error *err)
{
	if (!token)
		return admit_anonymous(sessions->db, grant, err);
	if (text_after(token, STREAM_TOKEN_PREFIX))
		return authenticate_session(sessions, token, grant, err);
	struct caller caller;
	if (accounts_authenticate(sessions->accounts, token, SURFACE_NATIVE, &caller, err) < 0)
		return -1;
	return connections_authorise(sessions->connections, &caller, grant->sandbox_id, grant, err);
}
