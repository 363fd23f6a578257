#include "cluster/copy_ahead.h"

#include "base/alloc.h"
#include "cluster/checkpoint_upload.h"
#include "control/sandboxes/queue.h"
#include "control/sandboxes/snapshots.h"

#define ROUTE "/prefetch" /* its body is the sandbox's id, a space, and an archive's name */
#define STEP_TIMEOUT HOURS(1)
#define ROUNDS_MAX 3
#define QUICK_ROUND SECONDS(3) /* what has changed during one as short needs no other */
#define CHECKPOINTS_AHEAD_MAX 2000

static int upload_checkpoints(const struct copier *copier, const char *sandbox_id,
			      struct error *err)
{
	struct db *db = copier->operations->db;
	for (int count = 0; count < CHECKPOINTS_AHEAD_MAX; count++) {
		struct checkpoint_upload next;
		if (checkpoint_upload_find(db, sandbox_id, &next, err) < 0)
			return -1;
		if (!next.id.text[0])
			break;
		if (checkpoint_upload_run(db, copier->remote, sandbox_id, &next, err) < 0)
			return -1;
	}
	return 0;
}

static int queue_snapshot(struct operations *operations, const char *sandbox_id,
			  struct operation *operation, struct error *err)
{
	scoped(submission) submission = { operations };
	struct sandbox *sandbox = &submission.sandbox;
	if (transaction_begin(&submission.transaction, operations->db, LAZY, sandbox_id, err) < 0)
		return -1;
	if (sandbox_find(operations->db, sandbox_id, sandbox, err) < 0)
		return -1;
	if (sandbox->state != SANDBOX_RUNNING)
		return error_set(err, ERR_CONFLICT, "it no longer runs");
	*operation = operation_new(sandbox, VERB_SNAPSHOT);
	operation->automatic = true;
	const struct snapshot_request request = { .tier = TIER_MOVE, .with_memory = true };
	if (snapshot_queue(operations->db, sandbox, &request, operation, NULL, err) < 0)
		return -1;
	return submission_commit(&submission, operation, err);
}

static int ask_to_fetch(const struct copier *copier, const char *node_id, const char *sandbox_id,
			const char *archive, struct error *err)
{
	struct node_link *link = node_links_take(copier->links, node_id, err);
	if (!link)
		return -1;
	auto_free char *body = xformat("%s %s", sandbox_id, archive);
	const struct member_request request = { ROUTE, bytes_of_text(body), STEP_TIMEOUT };
	int result = member_call(link->stream, copier->token, &request, err);
	node_links_give_back(copier->links, link, result == 0);
	return result;
}

static int copy_once(const struct copier *copier, const char *sandbox_id, const char *node_id,
		     struct error *err)
{
	struct operation snapshot;
	if (queue_snapshot(copier->operations, sandbox_id, &snapshot, err) < 0)
		return -1;
	if (operations_await_success(copier->operations, &snapshot, deadline_in(STEP_TIMEOUT), NULL,
				     err) < 0)
		return -1;
	return ask_to_fetch(copier, node_id, sandbox_id, snapshot.snapshot_id, err);
}

int copy_ahead(const struct copier *copier, const char *sandbox_id, const char *node_id,
	       struct error *err)
{
	for (int round = 0; round < ROUNDS_MAX; round++) {
		int64_t began = now_ms();
		if (upload_checkpoints(copier, sandbox_id, err) < 0)
			return -1;
		if (copy_once(copier, sandbox_id, node_id, err) < 0)
			return -1;
		if (now_ms() - began < QUICK_ROUND)
			break;
	}
	return 0;
}

static int fetch_as_asked(const struct copier *copier, struct http_call *call, struct error *err)
{
	struct bytes body;
	if (http_call_body(call, 2 * ID_SIZE, &body, err) < 0)
		return -1;
	auto_free char *text = xformat("%.*s", (int)body.len, (const char *)body.at);
	char *archive = text;
	const char *sandbox_id = strsep(&archive, " ");
	return remote_store_prefetch(copier->remote, sandbox_id, archive ?: "", err);
}

bool copy_ahead_serve(const struct copier *copier, struct http_call *call)
{
	if (!member_call_is(call, copier->token, ROUTE))
		return false;
	struct error err;
	member_call_answer(call, fetch_as_asked(copier, call, &err) < 0 ? &err : NULL);
	return true;
}
