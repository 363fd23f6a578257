#include "control/queue.h"

#include <errno.h>

#include "base/log.h"
#include "control/census.h"
#include "control/lifecycle.h"
#include "control/news.h"
#include "control/sandboxes.h"

#define QUEUED_PER_SANDBOX 64

struct operation operation_new(const struct sandbox *sandbox, enum verb verb)
{
	struct operation operation = { .verb = verb,
				       .scope = sandbox->scope,
				       .created_at = wall_ms(),
				       .updated_at = wall_ms() };
	text_copy(operation.id, id_new("op_").text);
	text_copy(operation.org_id, sandbox->org_id);
	text_copy(operation.sandbox_id, sandbox->id);
	return operation;
}

void operation_end(struct operation *operation, enum sandbox_state state,
		   const struct error *failure)
{
	const char *verb = verb_names[operation->verb];
	operation->completed_at = operation->updated_at = wall_ms();
	text_copy(operation->final_state, sandbox_state_names[state]);
	if (operation->state != OPERATION_EXPIRED)
		operation->state = failure ? OPERATION_FAILED : OPERATION_SUCCEEDED;
	census_note_operation(operation);
	if (!failure) {
		log_info("%s %s: done", verb, operation->sandbox_id);
		return;
	}
	bool is_away = failure->kind == ERR_TIMEOUT || failure->kind == ERR_UNAVAILABLE;
	bool is_ours = failure->kind == ERR_INTERNAL || (is_away && failure->number != EAGAIN);
	text_copy(operation->error_code, is_ours ? "operation_failed" : error_code(failure->kind));
	text_copy(operation->error_message, failure->text);
	text_make_utf8(operation->error_message);
	log_warning("%s %s: %s", verb, operation->sandbox_id, failure->text);
}

int sandbox_record(struct db *db, struct sandbox *sandbox, struct error *err)
{
	sandbox->updated_at = greater(wall_ms(), sandbox->updated_at + 1);
	return sandbox->state == SANDBOX_DELETED ? sandbox_remove(db, sandbox->id, err)
						 : sandbox_put(db, sandbox, err);
}

int queue_add(struct db *db, struct operation *operation, const json_t *arguments,
	      struct error *err)
{
	scoped(records) queue = { 0 };
	if (operation_list_unfinished(db, operation->sandbox_id, &queue, err) < 0)
		return -1;

	const struct operation *last =
		queue.count ? (struct operation *)queue.items + queue.count - 1 : NULL;
	if (last && last->verb == operation->verb && verb_has_goal(last->verb)) {
		*operation = *last;
		return 0;
	}
	if (last && last->verb == VERB_DELETE)
		return error_set(err, ERR_CONFLICT, "the sandbox is being deleted");
	if (queue.count >= QUEUED_PER_SANDBOX && operation->verb != VERB_DELETE)
		return error_set(err, ERR_RATE_LIMITED,
				 "the sandbox already has %d operations waiting",
				 QUEUED_PER_SANDBOX);
	if (operation_next_place(db, operation->sandbox_id, &operation->place, err) < 0 ||
	    operation_put(db, operation, err) < 0)
		return -1;
	return arguments ? operation_set_arguments(db, operation->id, arguments, err) : 0;
}

const struct operation *queue_find(const struct records *queue, enum verb verb)
{
	const struct operation *operations = queue->items;
	for (size_t i = 0; i < queue->count; i++)
		if (operations[i].verb == verb)
			return &operations[i];
	return NULL;
}

int queue_heading(struct db *db, const struct sandbox *sandbox, enum sandbox_state *heading,
		  struct error *err)
{
	scoped(records) queue = { 0 };
	if (operation_list_unfinished(db, sandbox->id, &queue, err) < 0)
		return -1;
	*heading = sandbox_is_coming_up(sandbox->state) ? SANDBOX_RUNNING : sandbox->state;
	bool changes = false;
	for (size_t i = 0; i < queue.count; i++) {
		enum verb verb = ((struct operation *)queue.items)[i].verb;
		if (verb_has_goal(verb) && transition_for(verb, *heading)) {
			*heading = verb_goal(verb);
			changes = true;
		}
	}
	return changes;
}

int submission_open(struct submission *submission, struct control *control,
		    const struct caller *caller, const struct idempotency *idempotency,
		    const char *id, json_t *meaning, struct operation *operation, struct error *err)
{
	submission->control = control;
	if (transaction_begin(&submission->transaction, control->db, DURABLE, err) < 0) {
		json_decref(meaning);
		return -1;
	}
	int seen = replay_check(control, caller, idempotency, meaning, &submission->replay, err);
	if (seen)
		return seen < 0 || operation_find(control->db, submission->replay.result_id,
						  operation, err) < 0
			       ? -1
			       : 1;
	return id ? sandboxes_get(control, caller, id, &submission->sandbox, err) : 0;
}

int submission_commit(struct submission *submission, const struct operation *operation,
		      struct error *err)
{
	if (replay_remember(submission->control, &submission->replay, operation->id, err) < 0 ||
	    transaction_commit(&submission->transaction, err) < 0)
		return -1;
	runner_kick(submission->control, operation->sandbox_id);
	news_announce(submission->control, operation->sandbox_id);
	return 0;
}

void submission_clear(struct submission *submission)
{
	transaction_clear(&submission->transaction);
	sandbox_clear(&submission->sandbox);
}

int queue_automatic(struct control *control, const char *sandbox_id, enum verb verb,
		    struct operation *operation, struct error *err)
{
	return queue_for_reason(control, sandbox_id, verb, REASON_NONE, operation, err);
}

int queue_for_reason(struct control *control, const char *sandbox_id, enum verb verb,
		     enum reason reason, struct operation *operation, struct error *err)
{
	json_auto_t *arguments = reason == REASON_NONE ? NULL : reason_as_arguments(reason);
	scoped(submission) submission = { .control = control };
	if (transaction_begin_about(&submission.transaction, control->db, LAZY, sandbox_id, err) <
		    0 ||
	    sandbox_find(control->db, sandbox_id, &submission.sandbox, err) < 0)
		return -1;
	*operation = operation_new(&submission.sandbox, verb);
	operation->automatic = true;
	return queue_add(control->db, operation, arguments, err) < 0
		       ? -1
		       : submission_commit(&submission, operation, err);
}
