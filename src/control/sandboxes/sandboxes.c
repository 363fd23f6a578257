#include "control/sandboxes/sandboxes.h"

#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/queue.h"

int sandboxes_get(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
		  struct sandbox *sandbox, struct error *err)
{
	return caller_find_sandbox(sandboxes->db, caller, id, sandbox, err);
}

int sandboxes_list(struct sandboxes *sandboxes, const struct caller *caller,
		   const struct page *page, struct records *found, struct error *err)
{
	return sandbox_list(sandboxes->db, caller->org_id, &caller->scope, page, found, err);
}

int sandboxes_find_variant(struct sandboxes *sandboxes, const struct sandbox *sandbox,
			   struct variant *variant, struct error *err)
{
	return variant_find(sandboxes->db, sandbox->template_digest.hex, variant, err);
}

bool sandboxes_are_readable(struct sandboxes *sandboxes)
{
	return db_execute(sandboxes->db, "SELECT 1", NULL, &(struct error){ 0 }) == 0;
}

int sandboxes_change(struct sandboxes *sandboxes, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id, enum verb verb,
		     struct operation *operation, struct error *err)
{
	scoped(submission) submission = { sandboxes->operations };
	enum request_status status = submission_open(&submission, caller, idempotency, id,
						     json_pack("[s]", id), operation, err);
	if (status != REQUEST_NEW)
		return submission_result(status);
	*operation = submission_operation(&submission, verb);
	return submission_queue(&submission, operation, NULL, err);
}

int sandboxes_measure(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
		      struct node_usage *usage, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(sandboxes, caller, id, &sandbox, err) < 0)
		return -1;
	if (!state_is_in_memory(sandbox.state))
		return refuse_not_running(&sandbox, err);
	return sandboxes->node->ops->measure(sandboxes->node, id, usage, err);
}

int sandboxes_read_console(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
			   struct buffer *text, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(sandboxes, caller, id, &sandbox, err) < 0)
		return -1;
	if (!state_is_in_memory(sandbox.state) && sandbox.state != SANDBOX_FAILED)
		return refuse_not_running(&sandbox, err);
	return sandboxes->node->ops->read_console(sandboxes->node, id, text, err);
}

int sandboxes_recall_usage(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
			   struct usage_history *history, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(sandboxes, caller, id, &sandbox, err) < 0)
		return -1;
	if (sandbox.state != SANDBOX_RUNNING)
		return refuse_not_running(&sandbox, err);
	return sandboxes->node->ops->recall_usage(sandboxes->node, id, history, err);
}
