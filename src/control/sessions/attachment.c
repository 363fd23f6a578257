#include "control/sessions/attachment.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"
#include "control/sandboxes/access.h"
#include "control/sessions/environment.h"
#include "control/sessions/session_tokens.h"
#include "store/tables/templates/templates.h"

#define READ_WAIT SECONDS(10)
#define RETRY_WAIT 250
#define REVOCATION_CHECKED_EVERY SECONDS(5)
#define STREAMS_PER_SANDBOX 512
#define STREAMS_PER_ORG 5000

struct attachments {
	struct db *db;
	struct node *node;
	struct sandboxes *sandboxes;
	struct egress_contexts *egress;
	struct transcripts *transcripts;
	struct attachment *open;
};

struct attachment {
	struct attachments *owner;
	struct session session;
	char org_id[ID_SIZE];
	struct transcript_hold history;
	struct fiber *reader;
	int64_t next_revocation_check;
	bool holding; /* the agent may be holding output for us */
	enum attachment_role role;
	bool is_recorded, is_displaced;
	uint64_t after;       /* the last chunk that the reader has */
	int64_t input_offset; /* -1 until the agent has told it */
	struct attachment *prev, *next;
};

struct attachments *attachments_new(struct db *db, struct node *node, struct sandboxes *sandboxes,
				    struct egress_contexts *egress, struct transcripts *transcripts)
{
	struct attachments *attachments = xzalloc(sizeof(*attachments));
	*attachments = (struct attachments){ db, node, sandboxes, egress, transcripts };
	return attachments;
}

static struct process_ref ref_of(const struct attachment *attachment)
{
	return (struct process_ref){ attachment->session.sandbox_id, attachment->session.id };
}

static bool is_of(const struct attachment *attachment, const struct session *session)
{
	return text_equal(attachment->session.id, session->id) &&
	       text_equal(attachment->session.sandbox_id, session->sandbox_id);
}

static int check_room(struct attachments *attachments, const struct session *session,
		      const char *org_id, struct error *err)
{
	size_t of_sandbox = 0, of_org = 0;
	for (struct attachment *other = attachments->open; other; other = other->next) {
		if (is_of(other, session)) {
			/* A newer token takes over: the old reader may be behind a dead link. */
			if (!text_equal(other->session.token_digest.hex, session->token_digest.hex))
				other->is_displaced = true;
			if (other->is_displaced)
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

static int check_role(const struct session *session, enum attachment_role role, struct error *err)
{
	if (session_has_port(session))
		return error_set(err, ERR_INVALID,
				 "a port's session has no events; use its attach.url");
	if (session->columns && session->state == SESSION_PENDING && role == ONLY_READS)
		return error_set(err, ERR_INVALID, "only a WebSocket can start a terminal");
	return 0;
}

static enum access_kind access_of(const struct attachment *attachment)
{
	const struct session *session = &attachment->session;
	if (attachment->role == WRITES_WITHOUT_WAKING)
		return PASSIVE_ACCESS;
	if (session_has_process(session) && session->state == SESSION_PENDING)
		return COMMAND_ACCESS;
	return PLAIN_ACCESS;
}

struct attachment *attachment_open(struct attachments *attachments, const char *session_id,
				   const char *token, enum attachment_role role, struct error *err)
{
	scoped(session) session = { 0 };
	struct api_key key = { 0 };
	if (session_authenticate(attachments->db, session_id, token, &session, err) < 0 ||
	    check_role(&session, role, err) < 0 ||
	    api_key_find(attachments->db, session.key_id, &key, err) < 0 ||
	    check_room(attachments, &session, key.org_id, err) < 0)
		return NULL;
	owned(attachment) attachment = xzalloc(sizeof(*attachment));
	*attachment = (struct attachment){
		.owner = attachments,
		.session = session,
		.reader = fiber_self(),
		.role = role,
		.after = (uint64_t)session.last_seq,
		.input_offset = -1,
	};
	session = (struct session){ 0 };
	text_copy(attachment->org_id, key.org_id);
	DL_APPEND(attachments->open, attachment);
	if (access_await(attachments->sandboxes, attachment->session.sandbox_id,
			 access_of(attachment), err) < 0)
		return NULL;
	if (session_has_process(&attachment->session) &&
	    transcripts_hold_for_client(attachments->transcripts, &attachment->session,
					&attachment->history, err) < 0)
		return NULL;
	return take(attachment);
}

void attachments_end(struct attachments *attachments, const char *sandbox_id)
{
	for (struct attachment *each = attachments->open; each; each = each->next)
		if (each->holding && text_equal(each->session.sandbox_id, sandbox_id))
			fiber_interrupt(each->reader);
}

void attachment_revoke(struct attachments *attachments, const struct session *session)
{
	for (struct attachment *each = attachments->open; each; each = each->next) {
		if (is_of(each, session)) {
			each->next_revocation_check = 0;
			fiber_interrupt(each->reader);
		}
	}
}

bool attachment_is_writing(const struct attachments *attachments, const struct session *session)
{
	for (const struct attachment *each = attachments->open; each; each = each->next)
		if (is_of(each, session))
			return each->role == ALSO_WRITES || each->role == WRITES_WITHOUT_WAKING;
	return false;
}

bool attachment_exists(const struct attachments *attachments, const struct session *session)
{
	for (const struct attachment *each = attachments->open; each; each = each->next)
		if (is_of(each, session))
			return true;
	return false;
}

const struct session *attachment_session(const struct attachment *attachment)
{
	return &attachment->session;
}

struct state_change {
	struct attachment *attachment;
	enum session_state state;
	const struct error *failure; /* or NULL */
};

/* Inside a transaction. The token may have been replaced meanwhile, so the row is read afresh. */
static int store_state(void *context, struct error *err)
{
	const struct state_change *change = context;
	struct attachment *attachment = change->attachment;
	enum session_state state = change->state;
	const struct error *failure = change->failure;
	struct db *db = attachment->owner->db;
	scoped(session) row = { 0 };
	if (session_find(db, attachment->session.sandbox_id, attachment->session.id, &row, err) < 0)
		return -1;
	row.state = state;
	row.pid = attachment->session.pid;
	row.attaches = attachment->session.attaches + 1;
	row.last_seq = (int64_t)attachment->after;
	attachment->is_recorded = true;
	row.updated_at = wall_ms();
	/* The variables may hold secrets, and are needed only to mask them in the history. */
	if (state == SESSION_CLOSED || state == SESSION_FAILED)
		json_object_clear(row.env);
	if (failure && !row.failure) {
		row.failure = xstrdup(failure->text);
		row.failure_reason =
			xstrdup(failure->detail_count ? failure->details[0].value : "");
	}
	return session_put(db, &row, err);
}

/* Losing this with the machine is harmless: the process is lost with it. */
static int record_state(struct state_change *change, struct error *err)
{
	struct attachment *attachment = change->attachment;
	struct transcript *transcript = attachment->history.transcript;
	attachment->session.state = change->state;
	if (transcript && transcript->has_ended && !transcript->is_stored)
		return transcript_store(transcript, &(struct companion){ store_state, change },
					err);
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, attachment->owner->db, LAZY,
			      attachment->session.sandbox_id, err) < 0)
		return -1;
	if (store_state(change, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

/* What has happened in the guest is worth reporting even if it cannot be recorded. */
static void record_progress(struct attachment *attachment, enum session_state state,
			    const struct error *failure)
{
	struct error err;
	struct state_change change = { attachment, state, failure };
	if (record_state(&change, &err) < 0 && err.kind != ERR_NOT_FOUND)
		log_warning("%s: %s", attachment->session.id, err.text);
}

void attachment_close(struct attachment *attachment)
{
	if (!attachment)
		return;
	struct attachments *attachments = attachment->owner;
	enum session_state state = attachment->session.state;
	if (attachment->holding)
		attachments->node->ops->detach(attachments->node, ref_of(attachment));
	if (attachment->holding && (state == SESSION_OPEN || !attachment->is_recorded))
		record_progress(attachment, state, NULL);
	transcript_hold_clear(&attachment->history);
	DL_DELETE(attachments->open, attachment);
	session_clear(&attachment->session);
	free(attachment);
}

static int spawn(struct attachment *attachment, uint32_t *pid, struct error *err)
{
	const struct session *session = &attachment->session;
	scoped(sandbox) sandbox = { 0 };
	scoped(variant) variant = { 0 };
	if (sandbox_find(attachment->owner->db, session->sandbox_id, &sandbox, err) < 0 ||
	    variant_find(attachment->owner->db, sandbox.template_digest.hex, &variant, err) < 0)
		return -1;
	const char *workdir = sandbox.workdir ?: json_get_text(variant.config, "workdir");
	scoped(process_spec) spec = {
		.cwd = session->cwd ? session->cwd : workdir,
		.user = session->user ? session->user : json_get_text(variant.config, "user"),
		.timeout_ms = session->timeout_ms,
		.timeout_spares_children = attachment->role == READS_FOR_LISTENERS,
		.keep_stdin_open = session->interactive ||
				   (session->socket_stdin && attachment->role == ALSO_WRITES),
		.terminal = { (uint16_t)session->columns, (uint16_t)session->rows },
	};
	for (size_t i = 0; i < json_array_size(session->argv); i++)
		strings_add(&spec.argv, "%s", json_string_value(json_array_get(session->argv, i)));
	if (environment_add(attachment->owner->egress, &sandbox, &variant, &spec.env, err) < 0)
		return -1;
	spec.shared_env_count = spec.env.count;
	json_add_variables(session->env, &spec.env); /* the later one wins */
	struct node *node = attachment->owner->node;
	struct state_change change = { attachment, SESSION_ATTACHING };
	if (transcripts_begin(&attachment->history, &sandbox, session, &spec,
			      &(struct companion){ store_state, &change }, err) < 0)
		return -1;
	attachment->session.state = SESSION_ATTACHING;
	attachment->holding = true;
	return node->ops->spawn(node, ref_of(attachment), &spec, pid, err);
}

/* Looks for a command that was sent to the guest without an answer. Sending it again could run it
 * twice. */
static int find_spawned(struct attachment *attachment, uint32_t *pid, struct error *err)
{
	struct node *node = attachment->owner->node;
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

static int spawn_or_find(struct attachment *attachment, uint32_t *pid, struct error *err)
{
	if (attachment->session.state == SESSION_PENDING)
		return spawn(attachment, pid, err);
	return find_spawned(attachment, pid, err);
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
	if (!session_has_process(session))
		record_progress(attachment, SESSION_OPEN, NULL);
	if (session->state == SESSION_OPEN || session->state == SESSION_CLOSED)
		return 0;
	if (spawn_or_find(attachment, pid, err) < 0) {
		if (err->kind == ERR_PRECONDITION) {
			transcript_end(attachment->history.transcript, STEP_FAILED, err->text);
			record_progress(attachment, SESSION_FAILED, err);
		}
		return -1;
	}
	session->pid = *pid;
	record_progress(attachment, SESSION_OPEN, NULL);
	return 0;
}

static int check_revocation(struct attachment *attachment, struct error *err)
{
	const struct session *session = &attachment->session;
	if (attachment->is_displaced)
		return error_set(err, ERR_CONFLICT, "another reader has taken the session over");
	if (now_ms() < attachment->next_revocation_check)
		return 0;
	if (check_session_not_revoked(attachment->owner->db, session->key_id, session->sandbox_id,
				      session->id, err) < 0 &&
	    err->kind != ERR_UNAVAILABLE) /* a stream outlasts the database */
		return -1;
	attachment->next_revocation_check = deadline_in(REVOCATION_CHECKED_EVERY);
	return 0;
}

int attachment_check(struct attachment *attachment, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (check_revocation(attachment, err) < 0)
		return -1;
	if (sandbox_find(attachment->owner->db, attachment->session.sandbox_id, &sandbox, err) <
	    0) {
		if (err->kind == ERR_NOT_FOUND)
			return error_set(err, ERR_CONFLICT, "the sandbox has been deleted");
		return err->kind == ERR_UNAVAILABLE ? 0 : -1;
	}
	enum sandbox_state state = sandbox.state;
	if (state == SANDBOX_STOPPED || state == SANDBOX_FAILED || state == SANDBOX_DELETING)
		return refuse_not_running(&sandbox, err);
	return handoff_require(attachment->owner->sandboxes->handoff, &sandbox, err);
}

int attachment_read(struct attachment *attachment, uint64_t after, struct process_output *output,
		    struct error *err)
{
	struct node *node = attachment->owner->node;
	if (check_revocation(attachment, err) < 0)
		return -1;
	attachment->after = after;
	attachment->holding = true;
	int64_t deadline = deadline_in(READ_WAIT);
	while (node->ops->read(node, ref_of(attachment), after, deadline, output, err) < 0) {
		if (err->kind == ERR_NOT_FOUND)
			return error_set(err, ERR_NOT_FOUND,
					 "the sandbox no longer has this process or its output");
		if ((err->kind != ERR_TIMEOUT && err->kind != ERR_UNAVAILABLE) ||
		    attachment_check(attachment, err) < 0)
			return -1;
		if (now_ms() + RETRY_WAIT >= deadline || !fiber_sleep(RETRY_WAIT)) {
			if (fiber_interrupted())
				return error_set(err, ERR_UNAVAILABLE, "the reader has gone");
			return 0;
		}
	}
	transcript_add(attachment->history.transcript, output);
	if (output->ended && attachment->session.state == SESSION_OPEN)
		record_progress(attachment, SESSION_CLOSED, NULL);
	return 1;
}

static int reach(struct attachment *attachment, enum access_kind kind, struct error *err)
{
	if (check_revocation(attachment, err) < 0)
		return -1;
	if (access_await(attachment->owner->sandboxes, attachment->session.sandbox_id, kind, err) ==
	    0)
		return 0;
	if (err->kind != ERR_UNAVAILABLE)
		return -1;
	return attachment_check(attachment, err);
}

/* An empty write finds out where the input stands. */
static int try_input(struct attachment *attachment, struct process_input input, struct error *err)
{
	struct node *node = attachment->owner->node;
	uint64_t written;
	if (attachment->input_offset < 0) {
		if (node->ops->write(node, ref_of(attachment),
				     &(struct process_input){ bytes_of("", 0), -1 }, &written,
				     err) < 0) {
			if (err->kind == ERR_CONFLICT)
				return error_as(err, ERR_UNAVAILABLE);
			return -1;
		}
		attachment->input_offset = (int64_t)written;
	}
	input.offset = attachment->input_offset;
	if (node->ops->write(node, ref_of(attachment), &input, &written, err) < 0)
		return -1;
	attachment->input_offset += (int64_t)input.data.len;
	return 0;
}

/* Only new input wakes a sandbox, not what has been waiting. */
static int send_input(struct attachment *attachment, struct process_input input, struct error *err)
{
	if (reach(attachment, PLAIN_ACCESS, err) < 0)
		return -1;
	input.offset = -1;
	if (transcripts_admit_input(&attachment->history, &input, err) < 0)
		return -1;
	while (try_input(attachment, input, err) < 0) {
		if (err->kind != ERR_BUSY && err->kind != ERR_UNAVAILABLE)
			return -1;
		if (!fiber_sleep(RETRY_WAIT) || attachment_check(attachment, err) < 0)
			return -1;
	}
	return 0;
}

int attachment_write(struct attachment *attachment, struct bytes data, struct error *err)
{
	return send_input(attachment, (struct process_input){ data }, err);
}

int attachment_end_input(struct attachment *attachment, struct error *err)
{
	if (attachment->session.columns)
		return attachment_write(attachment, bytes_of_text("\x04"), err);
	return send_input(attachment, (struct process_input){ bytes_of("", 0), .close = true },
			  err);
}

int attachment_resize(struct attachment *attachment, struct terminal_size size, struct error *err)
{
	struct node *node = attachment->owner->node;
	if (reach(attachment, access_of(attachment), err) < 0)
		return -1;
	transcript_note_resize(attachment->history.transcript, size);
	return node->ops->resize(node, ref_of(attachment), size, err);
}

int attachment_signal(struct attachment *attachment, int64_t number, struct error *err)
{
	struct node *node = attachment->owner->node;
	if (schema_check_integer(&signal_schema, "signal", number, err) < 0 ||
	    reach(attachment, PLAIN_ACCESS, err) < 0)
		return -1;
	transcript_note_signal(attachment->history.transcript, (int)number, false);
	return node->ops->signal(node, ref_of(attachment), (int)number, false, err);
}
