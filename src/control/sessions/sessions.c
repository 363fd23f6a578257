#include "control/sessions/sessions.h"

#include <signal.h>

#include "base/clock.h"
#include "control/sandboxes/access.h"
#include "control/sessions/port_access.h"

#define TOKEN_LIFETIME MINUTES(5)
#define PENDING_PER_SANDBOX 1024
#define SESSIONS_PRUNED_AT 4096
#define SESSIONS_SPARED 512

static int check_request(const struct session *session, struct error *err)
{
	if (schema_check_text(&guest_user_schema, "user", session->user, err) < 0)
		return -1;
	if (session_has_port(session))
		return schema_check_integer(&port_schema, "port", session->port, err);
	if (!session_has_process(session))
		return 0;
	if (check_argv(session->argv, err) < 0 || check_env(session->env, true, err) < 0)
		return -1;
	return check_guest_path("cwd", session->cwd, err);
}

static void complete_draft(struct session *session)
{
	static const char *const prefixes[] = {
		[SESSION_PROCESS] = "proc_",     [SESSION_TERMINAL] = "term_",
		[SESSION_FILE_WATCH] = "watch_", [SESSION_PORT] = "port_",
		[SESSION_PROTOCOL] = "proto_",
	};
	text_copy(session->id, id_new(prefixes[session->kind]).text);
	session->argv = session->argv ? session->argv : json_array();
	session->env = session->env ? session->env : json_object();
	session->state = session_has_port(session) ? SESSION_OPEN : SESSION_PENDING;
	session->created_at = wall_ms();
}

static json_t *meaning_of(const struct session *session)
{
	json_t *meaning =
		json_pack("[s O O s? s? ss]", session->sandbox_id, session->argv, session->env,
			  session->cwd, session->user, port_protocol_names[session->protocol],
			  digest_of(bytes_of_text(session->path ? session->path : "")).hex);
	const int64_t numbers[] = { session->timeout_ms,   session->interactive,
				    session->socket_stdin, session->columns,
				    session->rows,         session->port,
				    session->is_recursive };
	FOREACH(number, numbers)
		json_array_append_new(meaning, json_integer(*number));
	return meaning;
}

static int commit_with_token(struct db *db, struct transaction *transaction,
			     const struct caller *caller, struct session *session,
			     struct secret *token, struct error *err)
{
	*token = secret_new(STREAM_TOKEN_PREFIX);
	session->token_digest = digest_of(bytes_of_text(token->text));
	session->updated_at = wall_ms();
	/* A port's token is shown with every request, not once. */
	session->token_expires_at = session_has_port(session)
					    ? session->created_at + SESSION_LIFETIME
					    : session->updated_at + TOKEN_LIFETIME;
	text_copy(session->key_id, caller->key_id);
	if (session_put(db, session, err) < 0)
		return -1;
	return transaction_commit(transaction, err);
}

/* A port that was public stays so. */
static int open_port(struct db *db, const struct session *session, struct error *err)
{
	struct exposure exposure;
	if (port_access_find(db, session->sandbox_id, session->port, false, &exposure, err) < 0)
		return -1;
	exposure.protocol = session->protocol == PROTOCOL_TCP ? PROTOCOL_TCP : PROTOCOL_HTTP;
	exposure.is_closed = false;

	return exposure_record(db, &exposure, err);
}

static int admit(struct db *db, const struct sandbox *sandbox, const struct session *session,
		 bool *woken, struct error *err)
{
	int64_t pending;
	if (access_admit(db, sandbox, session_has_process(session) ? COMMAND_ACCESS : PLAIN_ACCESS,
			 woken, err) < 0 ||
	    session_count_pending(db, sandbox->id, wall_ms(), &pending, err) < 0)
		return -1;
	if (pending >= PENDING_PER_SANDBOX)
		return error_set(err, ERR_RATE_LIMITED,
				 "the sandbox has %d sessions that are a port's or that nobody has "
				 "attached to",
				 PENDING_PER_SANDBOX);
	if (session_has_port(session))
		return open_port(db, session, err);
	return 0;
}

static bool remembered(const struct process_list *known, const char *id)
{
	for (size_t i = 0; i < known->count; i++)
		if (text_equal(known->items[i].id, id))
			return true;
	return false;
}

/* Keeps a busy sandbox's records bounded, by dropping old ones that its guest has forgotten. */
static int prune_sessions(struct sessions *sessions, const struct sandbox *sandbox,
			  struct error *err)
{
	int64_t count;
	if (session_count(sessions->db, sandbox->id, &count, err) < 0)
		return -1;
	if (count < SESSIONS_PRUNED_AT || sandbox->state != SANDBOX_RUNNING)
		return 0;
	scoped(strings) old = { 0 };
	scoped(process_list) known = { 0 };
	scoped(transaction) transaction = { 0 };
	if (session_list_old(sessions->db, sandbox->id, wall_ms(), SESSIONS_SPARED, &old, err) <
		    0 ||
	    sessions->node->ops->processes(
		    sessions->node, (struct process_ref){ sandbox->id, NULL }, &known, err) < 0 ||
	    transaction_begin(&transaction, sessions->db, BULK,
			      lock_name("sessions", sandbox->id).text, err) < 0)
		return -1;
	for (size_t i = 0; i < old.count; i++) {
		if (transaction_share(&transaction, err) < 0)
			return -1;
		if (!remembered(&known, old.items[i]) &&
		    session_remove(sessions->db, sandbox->id, old.items[i], err) < 0)
			return -1;
	}
	return transaction_commit(&transaction, err);
}

static int refuse_ended(struct error *err)
{
	error_set(err, ERR_CONFLICT, "the session has ended");
	error_add_detail(err, "reason", "session_ended");
	return -1;
}

static int find_earlier(struct db *db, const char *sandbox_id, const char *id,
			struct session *session, struct error *err)
{
	if (session_find(db, sandbox_id, id, session, err) < 0) {
		if (err->kind == ERR_NOT_FOUND)
			return refuse_ended(err);
		return -1;
	}
	if (session->revoked_at)
		return refuse_ended(err);
	return 0;
}

/* A host that goes down takes the process with it. So unless a retry must find the record, a
 * command that starts at once does not wait for the disk. */
static enum durability durability_of(const struct session *session, const struct sandbox *sandbox,
				     const struct idempotency *idempotency)
{
	return session->starts_at_once && sandbox->state == SANDBOX_RUNNING && !idempotency->key
		       ? LAZY
		       : DURABLE;
}

int sessions_create(struct sessions *sessions, const struct caller *caller,
		    const struct idempotency *idempotency, struct session *session,
		    struct secret *token, struct error *err)
{
	struct db *db = sessions->db;
	scoped(transaction) transaction = { 0 };
	scoped(sandbox) sandbox = { 0 };
	complete_draft(session);
	/* The sandbox is read twice: pruning waits for its guest, which a transaction must not. */
	if (check_request(session, err) < 0 ||
	    caller_find_sandbox(sessions->db, caller, session->sandbox_id, &sandbox, err) < 0 ||
	    prune_sessions(sessions, &sandbox, err) < 0 ||
	    transaction_begin(&transaction, db, durability_of(session, &sandbox, idempotency),
			      session->sandbox_id, err) < 0 ||
	    caller_find_sandbox(sessions->db, caller, session->sandbox_id, &sandbox, err) < 0)
		return -1;

	struct idempotency_record record;
	enum request_status status =
		idempotency_check(db, caller, idempotency, meaning_of(session), &record, err);
	if (status == REQUEST_FAILED)
		return -1;
	if (status == REQUEST_REPEATED) {
		if (find_earlier(db, sandbox.id, record.result_id, session, err) < 0)
			return -1;
		return commit_with_token(db, &transaction, caller, session, token, err);
	}

	bool woken = false;
	if (admit(db, &sandbox, session, &woken, err) < 0 ||
	    idempotency_remember(db, &record, session->id, err) < 0 ||
	    commit_with_token(db, &transaction, caller, session, token, err) < 0)
		return -1;
	if (woken)
		runners_kick(sessions->sandboxes->operations->runners, sandbox.id);
	return 0;
}

int sessions_get(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		 struct session *session, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (caller_find_sandbox(sessions->db, caller, ref.sandbox, &sandbox, err) < 0)
		return -1;
	return session_find(sessions->db, ref.sandbox, ref.process, session, err);
}

int sessions_renew_token(struct sessions *sessions, const struct caller *caller,
			 struct process_ref ref, struct session *session, struct secret *token,
			 struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, sessions->db, DURABLE, ref.sandbox, err) < 0 ||
	    sessions_get(sessions, caller, ref, session, err) < 0)
		return -1;
	if (!session_has_process(session))
		return error_set(err, ERR_NOT_FOUND, "no such process");
	if (session->revoked_at)
		return refuse_ended(err);
	return commit_with_token(sessions->db, &transaction, caller, session, token, err);
}

int sessions_list(struct sessions *sessions, const struct caller *caller, const char *sandbox_id,
		  const char *kind, const struct page *page, struct records *found,
		  struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (*kind && !text_among(kind, session_kind_names))
		return error_field(err, "kind",
				   "kind is process, terminal, file_watch, port or protocol");
	if (caller_find_sandbox(sessions->db, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	return session_list(sessions->db, sandbox_id, kind, page, found, err);
}

int sessions_signal(struct sessions *sessions, const struct session *session, int number,
		    bool whole_tree, struct error *err)
{
	scoped(transcript_hold) history = { 0 };
	if (transcripts_hold(sessions->transcripts, session, &history, err) < 0)
		return -1;
	transcript_note_signal(history.transcript, number, whole_tree);
	const struct process_ref ref = { session->sandbox_id, session->id };
	return sessions->node->ops->signal(sessions->node, ref, number, whole_tree, err);
}

int sessions_revoke(struct sessions *sessions, const struct caller *caller, struct process_ref ref,
		    struct session *session, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, sessions->db, DURABLE, ref.sandbox, err) < 0 ||
	    sessions_get(sessions, caller, ref, session, err) < 0)
		return -1;
	if (!session->revoked_at)
		session->revoked_at = session->updated_at = wall_ms();
	/* The history of a command that runs on still needs them, to mask them. */
	if (session->state != SESSION_OPEN)
		json_object_clear(session->env);
	if (session_put(sessions->db, session, err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return -1;
	attachment_revoke(sessions->attachments, session);
	connections_review(sessions->connections, ref.sandbox);
	struct error ended_or_asleep;
	if (session->columns)
		sessions_signal(sessions, session, SIGHUP, false, &ended_or_asleep);
	return 0;
}

int sessions_authenticate(struct sessions *sessions, const char *id, const char *token,
			  struct session *session, struct error *err)
{
	return session_authenticate(sessions->db, id, token, session, err);
}
