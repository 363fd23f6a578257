#include "control/egress/approvals.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "control/egress/approval_steps.h"
#include "wire/gateway_protocol.h"

_Static_assert(sizeof(((struct approval *)0)->path) > GATEWAY_ASKED_PATH_MAX,
	       "a path is never cut here");

static bool asks_the_same(const struct approval *approval, const struct request_line *request)
{
	return text_equal(approval->host, request->host) && approval->port == request->port &&
	       text_equal(approval->method, request->method) &&
	       text_equal(approval->path, request->path);
}

static const struct approval *find_pending(const struct records *open,
					   const struct request_line *request)
{
	const struct approval *items = open->items;
	for (size_t i = 0; i < open->count; i++)
		if (items[i].state == APPROVAL_PENDING && asks_the_same(&items[i], request))
			return &items[i];
	return NULL;
}

static int insert(const struct approvals *approvals, const struct audit_subject *who,
		  const struct request_line *request, const struct id *id, struct error *err)
{
	scoped(approval) approval = {
		.sandbox_name = who->name[0] ? xstrdup(who->name) : NULL,
		.port = request->port,
		.created_at = wall_ms(),
	};
	approval.expires_at = approval.created_at + approvals->timeout_ms;
	text_copy(approval.id, id->text);
	text_copy(approval.sandbox_id, who->sandbox_id);
	text_copy(approval.host, request->host);
	text_copy(approval.method, request->method);
	text_copy(approval.path, request->path);
	if (approval_remove_expired(approvals->db, who->sandbox_id, err) < 0)
		return -1;
	if (approval_put(approvals->db, &approval, err) < 0)
		return -1;
	return approval_note(approvals->db, &approval, APPROVAL_ASKED, NULL, err);
}

int approvals_ask(const struct approvals *approvals, const struct egress_context *context,
		  const struct request_line *request, struct id *id, struct error *err)
{
	if (!context->policy->asks)
		return error_set(err, ERR_FORBIDDEN, "the policy does not ask");
	if (!host_is_normalised(request->host) || !request->port)
		return error_set(err, ERR_FORBIDDEN, "that is no host and port");

	const char *sandbox_id = context->who.sandbox_id;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, approvals->db, LAZY, sandbox_id, err) < 0)
		return -1;
	scoped(records) open = { 0 };
	if (approval_list_of_sandbox(approvals->db, sandbox_id, &open, err) < 0)
		return -1;
	const struct approval *same = find_pending(&open, request);
	if (same) {
		text_copy(id->text, same->id);
		return 0;
	}
	if (open.count >= GATEWAY_QUESTIONS_MAX)
		return error_set(err, ERR_RATE_LIMITED, "%d questions wait for a person already",
				 GATEWAY_QUESTIONS_MAX);
	*id = id_new(APPROVAL_PREFIX);
	if (insert(approvals, &context->who, request, id, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int approvals_poll(const struct approvals *approvals, const char *sandbox_id, const char *id,
		   bool *is_granted, struct error *err)
{
	scoped(approval) approval = { 0 };
	if (approval_find(approvals->db, id, &approval, err) < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	bool is_known = text_equal(approval.sandbox_id, sandbox_id);
	*is_granted = is_known && approval.state == APPROVAL_GRANTED;
	if (is_known && approval.state == APPROVAL_REJECTED)
		return error_set(err, ERR_FORBIDDEN, "it was rejected");
	if (!*is_granted && (!is_known || wall_ms() >= approval.expires_at))
		return error_set(err, ERR_FORBIDDEN, "nobody answered in time");
	return 0;
}

int approvals_withdraw(const struct approvals *approvals, const char *sandbox_id, const char *id,
		       struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, approvals->db, LAZY, sandbox_id, err) < 0)
		return -1;
	if (approval_remove(approvals->db, sandbox_id, id, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}
