#include "control/attachment.h"

#include <uthash.h>

#include "base/log.h"
#include "control/access.h"
#include "control/tenants.h"
#include "store/sessions.h"

#define READ_WAIT SECONDS(10)
#define RETRY_WAIT 250
#define REVOCATION_CHECKED_EVERY SECONDS(5)
#define STREAMS_PER_SANDBOX 512
#define STREAMS_PER_ORG 5000

struct attachment {
	struct control *control;
	struct session session;
	char org_id[ID_SIZE];
	struct fiber *reader;
	int64_t next_revocation_check;
	bool holding; /* the agent may be holding output for us */
	UT_hash_handle hh;
};

static struct process_ref ref_of(const struct attachment *attachment)
{
	return (struct process_ref){ attachment->session.sandbox_id, attachment->session.id };
}

static int check_key(struct db *db, const struct session *session, struct api_key *key,
		     struct error *err)
{
	if (api_key_find(db, session->key_id, key, err) < 0)
		return -1;
	return key->revoked_at ? error_set(err, ERR_UNAUTHORIZED,
					   "the API key behind this stream token is revoked")
			       : 0;
}

static int authenticate(struct db *db, const char *session_id, const char *token,
			struct session *session, struct api_key *key, struct error *err)
{
	int found = session_find_by_token(db, digest_of(bytes_of_text(token)).hex, session, err);
	if (found < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	if (found < 0 || session->token_expires_at < wall_ms())
		return error_set(err, ERR_UNAUTHORIZED,
				 "the stream token is unknown, replaced or expired");
	if (check_key(db, session, key, err) < 0)
		return -1;
	return text_equal(session->id, session_id)
		       ? 0
		       : error_set(err, ERR_FORBIDDEN, "this token opens another stream");
}

int attachment_check_token(struct control *control, const char *session_id, const char *token,
			   struct error *err)
{
	scoped(session) session = { 0 };
	return authenticate(control->db, session_id, token, &session, &(struct api_key){ 0 }, err);
}

static int check_room(struct control *control, const struct session *session, const char *org_id,
		      struct error *err)
{
	size_t of_sandbox = 0, of_org = 0;
	for (struct attachment *other = control->attachments; other; other = other->hh.next) {
		if (text_equal(other->session.id, session->id) &&
		    text_equal(other->session.sandbox_id, session->sandbox_id)) {
			/* A newer token takes over: the old reader may be behind a dead link. */
			if (!text_equal(other->session.token_digest.hex, session->token_digest.hex))
				fiber_interrupt(other->reader);
			return error_set(err, ERR_BUSY, "this session already has a reader");
		}
		of_sandbox += text_equal(other->session.sandbox_id, session->sandbox_id);
		of_org += text_equal(other->org_id, org_id);
	}
	if (of_sandbox >= STREAMS_PER_SANDBOX || of_org >= STREAMS_PER_ORG)
		return error_set(err, ERR_RATE_LIMITED,
				 "too many open streams: %d a sandbox, %d an organisation",
				 STREAMS_PER_SANDBOX, STREAMS_PER_ORG);
	return 0;
}

struct attachment *attachment_open(struct control *control, const char *session_id,
				   const char *token, struct error *err)
{
	scoped(session) session = { 0 };
	struct api_key key = { 0 };
	if (authenticate(control->db, session_id, token, &session, &key, err) < 0 ||
	    check_room(control, &session, key.org_id, err) < 0)
		return NULL;
	owned(attachment) attachment = xzalloc(sizeof(*attachment));
	*attachment = (struct attachment){
		.control = control,
		.session = session,
		.reader = fiber_self(),
	};
	session = (struct session){ 0 };
	text_copy(attachment->org_id, key.org_id);
	HASH_ADD_STR(control->attachments, session.id, attachment);
	enum access_kind kind =
		attachment->session.state == SESSION_PENDING ? COMMAND_ACCESS : PLAIN_ACCESS;
	if (access_await(control, attachment->session.sandbox_id, kind, err) < 0)
		return NULL;
	return take(attachment);
}

void attachments_end(struct control *control, const char *sandbox_id)
{
	for (struct attachment *each = control->attachments; each; each = each->hh.next)
		if (each->holding && text_equal(each->session.sandbox_id, sandbox_id))
			fiber_interrupt(each->reader);
}

void attachment_close(struct attachment *attachment)
{
	if (!attachment)
		return;
	struct control *control = attachment->control;
	if (attachment->holding)
		control->node->ops->detach(control->node, ref_of(attachment));
	HASH_DEL(control->attachments, attachment);
	session_clear(&attachment->session);
	free(attachment);
}

/* The token may have been replaced meanwhile, so the row is read afresh. Losing this with the
 * machine is harmless: the process is lost with it. */
static int record_state(struct attachment *attachment, enum session_state state,
			const struct error *failure, struct error *err)
{
	struct db *db = attachment->control->db;
	scoped(transaction) transaction = { 0 };
	scoped(session) row = { 0 };
	attachment->session.state = state;
	if (transaction_begin(&transaction, db, LAZY, err) < 0 ||
	    session_find(db, attachment->session.sandbox_id, attachment->session.id, &row, err) < 0)
		return -1;
	row.state = state;
	row.pid = attachment->session.pid;
	row.updated_at = wall_ms();
	json_object_clear(row.env); /* it may hold secrets, and is not needed again */
	if (failure && !row.failure) {
		row.failure = xstrdup(failure->text);
		row.failure_reason = xstrdup(failure->details[0].value);
	}
	return session_put(db, &row, err) < 0 ? -1 : transaction_commit(&transaction, err);
}

/* What has happened in the guest is worth reporting even if it cannot be recorded. */
static void record_progress(struct attachment *attachment, enum session_state state,
			    const struct error *failure)
{
	struct error err;
	if (record_state(attachment, state, failure, &err) < 0 && err.kind != ERR_NOT_FOUND)
		log_warning("%s: %s", attachment->session.id, err.text);
}

static void add_variables(json_t *env, struct strings *out)
{
	const char *name;
	json_t *value;
	json_object_foreach(env, name, value)
		strings_add(out, "%s=%s", name, json_string_value(value));
}

static int spawn(struct attachment *attachment, uint32_t *pid, struct error *err)
{
	const struct session *session = &attachment->session;
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(attachment->control->db, session->sandbox_id, &sandbox, err) < 0)
		return -1;
	scoped(process_spec) spec = {
		.cwd = session->cwd,
		.user = session->user,
		.timeout_ms = session->timeout_ms,
		.keep_stdin_open = session->interactive,
	};
	for (size_t i = 0; i < json_array_size(session->argv); i++)
		strings_add(&spec.argv, "%s", json_string_value(json_array_get(session->argv, i)));
	add_variables(sandbox.env, &spec.env);
	if (tenant_placeholders(attachment->control, sandbox.id, &spec.env, err) < 0)
		return -1;
	add_variables(session->env, &spec.env); /* the later one wins */
	struct node *node = attachment->control->node;
	if (record_state(attachment, SESSION_ATTACHING, NULL, err) < 0)
		return -1;
	attachment->holding = true;
	return node->ops->spawn(node, ref_of(attachment), &spec, pid, err);
}

/* It was sent to the guest and no answer came. Sending it again could run it twice. */
static int find_spawned(struct attachment *attachment, uint32_t *pid, struct error *err)
{
	struct node *node = attachment->control->node;
	scoped(process_list) found = { 0 };
	if (node->ops->processes(node, ref_of(attachment), &found, err) == 0) {
		*pid = found.items[0].pid;
		return 0;
	}
	if (err->kind == ERR_NOT_FOUND) {
		error_set(err, ERR_PRECONDITION,
			  "the start was interrupted, and it is unknown whether the command ran");
		error_add_detail(err, "reason", "interrupted");
	}
	return -1;
}

int attachment_start(struct attachment *attachment, uint32_t *pid, struct error *err)
{
	struct session *session = &attachment->session;
	if (session->state == SESSION_FAILED) {
		error_set(err, ERR_PRECONDITION, "%s", session->failure);
		error_add_detail(err, "reason", "%s", session->failure_reason);
		return -1;
	}
	*pid = (uint32_t)session->pid;
	if (session->state == SESSION_OPEN || session->state == SESSION_CLOSED)
		return 0;
	if ((session->state == SESSION_PENDING ? spawn : find_spawned)(attachment, pid, err) < 0) {
		if (err->kind == ERR_PRECONDITION)
			record_progress(attachment, SESSION_FAILED, err);
		return -1;
	}
	session->pid = *pid;
	record_progress(attachment, SESSION_OPEN, NULL);
	return 0;
}

/* Whether a process that cannot be reached now may be reached later. */
static int check_still_there(struct attachment *attachment, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(attachment->control->db, attachment->session.sandbox_id, &sandbox, err) <
	    0)
		return err->kind == ERR_NOT_FOUND
			       ? error_set(err, ERR_CONFLICT, "the sandbox has been deleted")
			       : -1;
	enum sandbox_state state = sandbox.state;
	if (state == SANDBOX_STOPPED || state == SANDBOX_FAILED || state == SANDBOX_DELETING)
		return refuse_not_running(&sandbox, err);
	return 0;
}

int attachment_read(struct attachment *attachment, uint64_t after, struct process_output *output,
		    struct error *err)
{
	struct node *node = attachment->control->node;
	if (now_ms() >= attachment->next_revocation_check) {
		struct api_key key = { 0 };
		if (check_key(attachment->control->db, &attachment->session, &key, err) < 0)
			return -1;
		attachment->next_revocation_check = deadline_in(REVOCATION_CHECKED_EVERY);
	}
	attachment->holding = true;
	int64_t deadline = deadline_in(READ_WAIT);
	while (node->ops->read(node, ref_of(attachment), after, deadline, output, err) < 0) {
		if (err->kind == ERR_NOT_FOUND)
			return error_set(err, ERR_NOT_FOUND,
					 "the sandbox no longer has this process or its output");
		if ((err->kind != ERR_TIMEOUT && err->kind != ERR_UNAVAILABLE) ||
		    check_still_there(attachment, err) < 0)
			return -1;
		if (now_ms() + RETRY_WAIT >= deadline || !fiber_sleep(RETRY_WAIT))
			return fiber_interrupted()
				       ? error_set(err, ERR_UNAVAILABLE, "the reader has gone")
				       : 0;
	}
	if (output->ended && attachment->session.state == SESSION_OPEN)
		record_progress(attachment, SESSION_CLOSED, NULL);
	return 1;
}
