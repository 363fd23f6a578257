/* Operations, as the replies to changes and on their own route. */
#include "api/native/handlers.h"
#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/sandboxes.h"

static const char *shown_snapshot(const struct operation *operation)
{
	return operation->verb == VERB_SNAPSHOT || operation->verb == VERB_ROLLBACK
		       ? operation->snapshot_id
		       : NULL;
}

// clang-format off
static json_t *result_view(const struct operation *operation)
{
	if (operation->state != OPERATION_SUCCEEDED)
		return NULL;
	return json_pack("{ss ss ss ss? ss* sn}",
		"type", "sandbox",
		"sandbox_id", operation->sandbox_id,
		"state", operation->final_state[0] ? operation->final_state
						   : sandbox_state_names[verb_goal(operation->verb)],
		"action", operation->verb == VERB_CREATE ? NULL : verb_names[operation->verb],
		"snapshot_id", shown_snapshot(operation),
		"controller_response");
}

static json_t *operation_view(const struct operation *operation)
{
	json_auto_t *kind = json_sprintf("%s_sandbox", verb_names[operation->verb]);
	json_t *failure = !operation->error_code[0] ? NULL : json_pack("{ss sO so}",
		"operation_id", operation->id,
		"kind", kind,
		"message", json_text_or_null(operation->error_message));
	return json_pack("{ss sO ss ss ss ss so so? so? so so so so}",
		"id", operation->id,
		"kind", kind,
		"state", operation_state_names[operation->state],
		"target_type", "sandbox",
		"target_id", operation->sandbox_id,
		"progress_message", operation_state_names[operation->state],
		"terminal_error_code", json_text_or_null(operation->error_code),
		"terminal_error", failure,
		"result", result_view(operation),
		"created_at", json_time_or_null(operation->created_at),
		"started_at", json_time_or_null(operation->started_at),
		"completed_at", json_time_or_null(operation->completed_at),
		"updated_at", json_time_or_null(operation->updated_at));
}
// clang-format on

int reply_accepted(struct request *request, const struct operation *accepted, json_t *children,
		   struct error *err)
{
	json_decref(take(request->body)); /* the wait may be long */
	int64_t deadline;
	bool waiting = request_wait_deadline(request, &deadline);
	struct operation latest = *accepted;
	if (waiting && operations_get(request->services->operations, &request->caller, accepted->id,
				      deadline, &latest, err) < 0)
		return -1;
	json_t *embedded = waiting || latest.completed_at ? operation_view(&latest) : NULL;
	return reply_json(request, 202,
			  json_pack("{ss ss ss* sO* so*}", "operation_id", latest.id, "sandbox_id",
				    latest.sandbox_id, "snapshot_id", shown_snapshot(&latest),
				    "sandbox_ids", children, "operation", embedded));
}

int get_operation(struct request *request, struct error *err)
{
	int64_t deadline;
	request_wait_deadline(request, &deadline);
	struct operation operation = { 0 };
	if (operations_get(request->services->operations, &request->caller, request->params[0],
			   deadline, &operation, err) < 0)
		return -1;
	return reply_json(request, 200, operation_view(&operation));
}
