#include "control/sessions/ports.h"

int ports_set(struct sessions *sessions, const struct caller *caller,
	      const struct idempotency *idempotency, struct exposure *exposure, struct error *err)
{
	struct db *db = sessions->db;
	scoped(transaction) transaction = { 0 };
	scoped(sandbox) sandbox = { 0 };
	struct idempotency_record record;
	if (schema_check_integer(&port_schema, "port", exposure->port, err) < 0 ||
	    transaction_begin(&transaction, db, DURABLE, exposure->sandbox_id, err) < 0 ||
	    caller_find_sandbox(sessions->db, caller, exposure->sandbox_id, &sandbox, err) < 0)
		return -1;
	json_t *meaning = json_pack("[sIib]", sandbox.id, (json_int_t)exposure->port,
				    exposure->protocol, exposure->is_public != 0);
	enum request_status status =
		idempotency_check(db, caller, idempotency, meaning, &record, err);
	if (status == REQUEST_FAILED)
		return -1;
	if (status == REQUEST_REPEATED) /* a late repeat must not undo what has been done since */
		return exposure_find(db, sandbox.id, exposure->port, exposure, err);
	if (exposure_record(db, exposure, err) < 0 ||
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

int ports_describe(struct sessions *sessions, const char *sandbox_id, struct sandbox *sandbox,
		   struct port_defaults *defaults, struct error *err)
{
	if (sandbox_find(sessions->db, sandbox_id, sandbox, err) < 0)
		return -1;
	return ports_get_defaults(sessions, sandbox, defaults, err);
}

int ports_get_defaults(struct sessions *sessions, const struct sandbox *sandbox,
		       struct port_defaults *defaults, struct error *err)
{
	return port_defaults_find(sessions->db, sandbox->id, defaults, err);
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

int ports_authenticate(struct sessions *sessions, const char *token, struct grant *grant,
		       struct error *err)
{
	if (!token)
		return 0;
	if (text_after(token, STREAM_TOKEN_PREFIX))
		return authenticate_session(sessions, token, grant, err);
	struct caller caller;
	if (accounts_authenticate(sessions->accounts, token, SURFACE_NATIVE, &caller, err) < 0)
		return -1;
	return connections_authorise(sessions->connections, &caller, grant->sandbox_id, grant, err);
}
