#include "control/commands.h"

#include <signal.h>

#include "control/access.h"
#include "control/limits.h"
#include "control/private.h"
#include "control/sandboxes.h"

#define TOKEN_LIFETIME MINUTES(5)
#define PENDING_PER_SANDBOX 1024
#define SESSIONS_PRUNED_AT 4096
#define SESSIONS_SPARED 512

static int draft_session(const char *sandbox_id, const struct command_request *request,
			 struct session *session, struct error *err)
{
	*session = (struct session){
		.argv = json_incref(request->argv),
		.env = request->env ? json_incref(request->env) : json_object(),
		.cwd = xstrdup(request->cwd),
		.user = xstrdup(request->user),
		.timeout_ms = request->timeout_ms,
		.interactive = request->interactive,
		.created_at = wall_ms(),
	};
	text_copy(session->id, id_new("proc_").text);
	text_copy(session->sandbox_id, sandbox_id);
	if (check_argv(session->argv, err) < 0 || check_env(session->env, true, err) < 0 ||
	    check_guest_path("cwd", session->cwd, err) < 0)
		return -1;
	return check_length("user", session->user, 1, 256, err);
}

static json_t *meaning_of(const struct session *session)
{
	return json_pack("[s O O s? s? II]", session->sandbox_id, session->argv, session->env,
			 session->cwd, session->user, (json_int_t)session->timeout_ms,
			 (json_int_t)session->interactive);
}

static int commit_with_token(struct db *db, struct transaction *transaction,
			     const struct caller *caller, struct session *session,
			     struct secret *token, struct error *err)
{
	*token = secret_new(STREAM_TOKEN_PREFIX);
	session->token_digest = digest_of(bytes_of_text(token->text));
	session->updated_at = wall_ms();
	session->token_expires_at = session->updated_at + TOKEN_LIFETIME;
	text_copy(session->key_id, caller->key_id);
	return session_put(db, session, err) < 0 ? -1 : transaction_commit(transaction, err);
}

static int admit(struct db *db, const struct sandbox *sandbox, bool *woken, struct error *err)
{
	if (access_admit(db, sandbox, COMMAND_ACCESS, woken, err) < 0)
		return -1;
	int64_t pending;
	if (session_count_pending(db, sandbox->id, wall_ms(), &pending, err) < 0)
		return -1;
	if (pending >= PENDING_PER_SANDBOX)
		return error_set(err, ERR_RATE_LIMITED,
				 "the sandbox has %d commands that nobody has attached to",
				 PENDING_PER_SANDBOX);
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
static int prune_sessions(struct control *control, const struct sandbox *sandbox, struct error *err)
{
	int64_t count;
	if (session_count(control->db, sandbox->id, &count, err) < 0)
		return -1;
	if (count < SESSIONS_PRUNED_AT || sandbox->state != SANDBOX_RUNNING)
		return 0;
	scoped(strings) old = { 0 };
	scoped(process_list) known = { 0 };
	scoped(transaction) transaction = { 0 };
	if (session_list_old(control->db, sandbox->id, wall_ms(), SESSIONS_SPARED, &old, err) < 0 ||
	    control->node->ops->processes(control->node, (struct process_ref){ sandbox->id, NULL },
					  &known, err) < 0 ||
	    transaction_begin(&transaction, control->db, LAZY, err) < 0)
		return -1;
	for (size_t i = 0; i < old.count; i++)
		if (!remembered(&known, old.items[i]) &&
		    session_remove(control->db, sandbox->id, old.items[i], err) < 0)
			return -1;
	return transaction_commit(&transaction, err);
}

static int find_replayed(struct db *db, const char *sandbox_id, const char *id,
			 struct session *session, struct error *err)
{
	if (session_find(db, sandbox_id, id, session, err) == 0)
		return 0;
	if (err->kind == ERR_NOT_FOUND) {
		error_set(err, ERR_CONFLICT,
			  "the command that this Idempotency-Key made has ended");
		error_add_detail(err, "reason", "session_ended");
	}
	return -1;
}

int commands_create(struct control *control, const struct caller *caller,
		    const struct idempotency *idempotency, const char *sandbox_id,
		    const struct command_request *request, struct session *session,
		    struct secret *token, struct error *err)
{
	struct db *db = control->db;
	scoped(transaction) transaction = { 0 };
	scoped(sandbox) sandbox = { 0 };
	/* The sandbox is read twice: pruning waits for its guest, which a transaction must not. */
	if (draft_session(sandbox_id, request, session, err) < 0 ||
	    sandboxes_get(control, caller, sandbox_id, &sandbox, err) < 0 ||
	    prune_sessions(control, &sandbox, err) < 0 ||
	    transaction_begin(&transaction, db, DURABLE, err) < 0 ||
	    sandboxes_get(control, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	struct replay replay;
	int seen = replay_check(control, caller, idempotency, meaning_of(session), &replay, err);
	if (seen < 0 || (seen && find_replayed(db, sandbox_id, replay.result_id, session, err) < 0))
		return -1;
	bool woken = false;
	if ((!seen && (admit(db, &sandbox, &woken, err) < 0 ||
		       replay_remember(control, &replay, session->id, err) < 0)) ||
	    commit_with_token(db, &transaction, caller, session, token, err) < 0)
		return -1;
	if (woken)
		runner_kick(control, sandbox_id);
	return 0;
}

int commands_renew_token(struct control *control, const struct caller *caller,
			 struct process_ref ref, struct session *session, struct secret *token,
			 struct error *err)
{
	scoped(transaction) transaction = { 0 };
	scoped(sandbox) sandbox = { 0 };
	if (transaction_begin(&transaction, control->db, DURABLE, err) < 0 ||
	    sandboxes_get(control, caller, ref.sandbox, &sandbox, err) < 0 ||
	    session_find(control->db, ref.sandbox, ref.process, session, err) < 0)
		return -1;
	return commit_with_token(control->db, &transaction, caller, session, token, err);
}

void process_clear(struct process *process)
{
	session_clear(&process->session);
}

static int require_running(struct control *control, const struct caller *caller,
			   const char *sandbox_id, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(control, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	return access_await(control, sandbox_id, PLAIN_ACCESS, err);
}

static int require_process(struct control *control, const struct caller *caller,
			   struct process_ref ref, struct error *err)
{
	scoped(session) session = { 0 };
	if (require_running(control, caller, ref.sandbox, err) < 0)
		return -1;
	return session_find(control->db, ref.sandbox, ref.process, &session, err);
}

int processes_get(struct control *control, const struct caller *caller, struct process_ref ref,
		  struct process *process, struct error *err)
{
	scoped(process_list) found = { 0 };
	if (require_running(control, caller, ref.sandbox, err) < 0 ||
	    session_find(control->db, ref.sandbox, ref.process, &process->session, err) < 0 ||
	    control->node->ops->processes(control->node, ref, &found, err) < 0)
		return -1;
	process->status = found.items[0];
	return 0;
}

static int by_id(const void *a, const void *b)
{
	return strcmp(((const struct process_status *)a)->id,
		      ((const struct process_status *)b)->id);
}

int processes_visit(struct control *control, const struct caller *caller, const char *sandbox_id,
		    const char *after, bool (*visit)(void *context, const struct process *),
		    void *context, struct error *err)
{
	scoped(process_list) running = { 0 };
	if (require_running(control, caller, sandbox_id, err) < 0 ||
	    control->node->ops->processes(control->node, (struct process_ref){ sandbox_id, NULL },
					  &running, err) < 0)
		return -1;
	qsort(running.items, running.count, sizeof(*running.items), by_id);
	for (size_t i = 0; i < running.count; i++) {
		scoped(process) process = { .status = running.items[i] };
		if (process.status.outcome != OUTCOME_RUNNING ||
		    strcmp(process.status.id, after) <= 0)
			continue;
		after = running.items[i].id;
		if (session_find(control->db, sandbox_id, process.status.id, &process.session,
				 err) < 0) {
			if (err->kind != ERR_NOT_FOUND)
				return -1;
		} else if (!visit(context, &process)) {
			break;
		}
	}
	return 0;
}

int processes_signal(struct control *control, const struct caller *caller, struct process_ref ref,
		     int64_t number, struct error *err)
{
	if (check_range("signal", number, 1, 64, err) < 0 ||
	    require_process(control, caller, ref, err) < 0)
		return -1;
	return control->node->ops->signal(control->node, ref, (int)number, false, err);
}

int processes_kill(struct control *control, const struct caller *caller, struct process_ref ref,
		   struct error *err)
{
	if (require_process(control, caller, ref, err) < 0)
		return -1;
	return control->node->ops->signal(control->node, ref, SIGKILL, true, err);
}

int processes_write(struct control *control, const struct caller *caller, struct process_ref ref,
		    const struct process_input *input, struct error *err)
{
	if (require_process(control, caller, ref, err) < 0)
		return -1;
	return control->node->ops->write(control->node, ref, input, err);
}
