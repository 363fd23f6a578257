#include "control/sandboxes/queue.h"

#include "base/log.h"
#include "control/common/counters.h"
#include "control/common/error_codes.h"
#include "control/sandboxes/lifecycle.h"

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
	counters_note_operation(operation);
	if (!failure) {
		log_info("%s %s: done", verb, operation->sandbox_id);
		return;
	}
	bool is_away = failure->kind == ERR_TIMEOUT || failure->kind == ERR_UNAVAILABLE;
	bool is_ours = failure->kind == ERR_INTERNAL || (is_away && !failure->is_transient);
	text_copy(operation->error_code, is_ours ? "operation_failed" : error_code(failure->kind));
	text_copy(operation->error_message, failure->text);
	text_make_utf8(operation->error_message);
	log_warning("%s %s: %s", verb, operation->sandbox_id, failure->text);
}

int sandbox_record(struct db *db, struct sandbox *sandbox, struct error *err)
{
	sandbox->updated_at = greater(wall_ms(), sandbox->updated_at + 1);
	if (sandbox->state == SANDBOX_DELETED)
		return sandbox_remove(db, sandbox->id, err);
	return sandbox_put(db, sandbox, err);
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
	if (arguments)
		return operation_set_arguments(db, operation->id, arguments, err);
	return 0;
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
	*heading = state_is_coming_up(sandbox->state) ? SANDBOX_RUNNING : sandbox->state;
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
