#include "control/sandboxes/operations.h"

#include "base/clock.h"
#include "control/common/error_codes.h"
#include "control/sandboxes/queue.h"

enum request_status submission_open(struct submission *submission, const struct caller *caller,
				    const struct idempotency *idempotency, const char *sandbox_id,
				    json_t *meaning, struct operation *operation, struct error *err)
{
	struct db *db = submission->operations->db;
	text_copy(submission->key_id, caller->key_id);
	if (transaction_begin(&submission->transaction, db, DURABLE,
			      sandbox_id ?: submission->sandbox.id, err) < 0) {
		json_decref(meaning);
		return REQUEST_FAILED;
	}
	enum request_status status =
		idempotency_check(db, caller, idempotency, meaning, &submission->record, err);
	if (status == REQUEST_FAILED)
		return REQUEST_FAILED;
	if (status == REQUEST_REPEATED) {
		if (operation_find(db, submission->record.result_id, operation, err) < 0)
			return REQUEST_FAILED;
		return REQUEST_REPEATED;
	}
	if (sandbox_id &&
	    caller_find_sandbox(db, caller, sandbox_id, &submission->sandbox, err) < 0)
		return REQUEST_FAILED;
	return REQUEST_NEW;
}

struct operation submission_operation(const struct submission *submission, enum verb verb)
{
	struct operation operation = operation_new(&submission->sandbox, verb);
	text_copy(operation.key_id, submission->key_id);
	return operation;
}

int submission_commit(struct submission *submission, const struct operation *operation,
		      struct error *err)
{
	struct operations *operations = submission->operations;
	if (idempotency_remember(operations->db, &submission->record, operation->id, err) < 0 ||
	    transaction_commit(&submission->transaction, err) < 0)
		return -1;
	runners_kick(operations->runners, operation->sandbox_id);
	notifier_announce(operations->notifier, operation->sandbox_id);
	return 0;
}

int submission_queue(struct submission *submission, struct operation *operation,
		     const json_t *arguments, struct error *err)
{
	if (queue_add(submission->operations->db, operation, arguments, err) < 0)
		return -1;
	return submission_commit(submission, operation, err);
}

void submission_clear(struct submission *submission)
{
	transaction_clear(&submission->transaction);
	sandbox_clear(&submission->sandbox);
}

int operations_queue_automatic(struct operations *operations, const char *sandbox_id,
			       enum verb verb, enum reason reason, struct operation *operation,
			       struct error *err)
{
	struct db *db = operations->db;
	scoped(submission) submission = { operations };
	if (transaction_begin(&submission.transaction, db, LAZY, sandbox_id, err) < 0 ||
	    sandbox_find(db, sandbox_id, &submission.sandbox, err) < 0)
		return -1;
	*operation = operation_new(&submission.sandbox, verb);
	operation->automatic = true;
	json_auto_t *arguments = reason == REASON_NONE ? NULL : reason_as_arguments(reason);
	return submission_queue(&submission, operation, arguments, err);
}

int operations_kick(struct operations *operations, enum node_selection which, struct error *err)
{
	scoped(strings) ids = { 0 };
	if (sandboxes_of_node(operations->db, operations->node_id, which, &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++)
		runners_kick(operations->runners, ids.items[i]);
	return 0;
}

int operations_wait(struct operations *operations, struct operation *operation, int64_t deadline,
		    struct error *err)
{
	struct id id;
	text_copy(id.text, operation->id);
	while (!operation->completed_at) {
		struct change_mark mark =
			notifier_mark(operations->notifier, operation->sandbox_id);
		if (operation_find(operations->db, id.text, operation, err) < 0)
			return -1;
		if (operation->completed_at || !notifier_wait(operations->notifier, mark, deadline))
			break;
	}
	return 0;
}

static enum error_kind kind_of_failure(const struct operation *operation)
{
	static const enum error_kind lasting[] = { ERR_NOT_FOUND, ERR_CONFLICT, ERR_PRECONDITION };
	FOREACH(kind, lasting)
		if (text_equal(operation->error_code, error_code(*kind)))
			return *kind;
	return operation_failure_kind(operation, ERR_UNAVAILABLE);
}

int operations_await_success(struct operations *operations, struct operation *operation,
			     int64_t deadline, const char *subject, struct error *err)
{
	while (operations_wait(operations, operation, deadline, err) < 0)
		if (now_ms() > deadline || !db_wait_to_retry(err))
			return -1;
	if (operation->state == OPERATION_SUCCEEDED)
		return 0;
	const char *why =
		operation->completed_at ? operation->error_message : "it has not finished in time";
	return error_set(err, kind_of_failure(operation), "%s%s%s: %s", verb_names[operation->verb],
			 subject ? " " : "", subject ? subject : "", why);
}

int operations_get(struct operations *operations, const struct caller *caller, const char *id,
		   int64_t deadline, struct operation *operation, struct error *err)
{
	if (operation_find(operations->db, id, operation, err) < 0)
		return -1;
	if (!caller_reaches(caller, operation->org_id, &operation->scope))
		return error_set(err, ERR_NOT_FOUND, "no such operation");
	if (now_ms() >= deadline)
		return 0;
	return operations_wait(operations, operation, deadline, err);
}

int operations_of_sandbox(struct operations *operations, const struct caller *caller,
			  const char *sandbox_id, int64_t from_place, struct records *found,
			  struct error *err)
{
	return operation_list_from(operations->db, caller->org_id, &caller->scope, sandbox_id,
				   from_place, found, err);
}
