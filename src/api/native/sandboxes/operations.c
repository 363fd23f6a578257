#include "api/native/sandboxes/operations.h"

#include "api/native/schemas.h"
#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/sandboxes.h"

// clang-format off
static const struct schema operation_schema = { TYPE_VIEW, "Operation",
	"One change to a sandbox or a volume.", FIELDS(
	{ "id", &operation_id_schema, "The operation's id." },
	{ "kind", CHOICE("create_sandbox", "delete_sandbox", "pause_sandbox", "resume_sandbox",
	  "suspend_sandbox", "restore_sandbox", "wake_sandbox", "stop_sandbox", "kill_sandbox",
	  "start_sandbox", "update_sandbox", "fork_sandbox", "snapshot_sandbox",
	  "checkpoint_sandbox", "rollback_sandbox", "enable_snapshots_sandbox",
	  "disable_snapshots_sandbox", "resize_sandbox", "mount_sandbox", "unmount_sandbox",
	  "monitor_sandbox", "create_volume", "delete_volume"),
	  "What the operation does." },
	{ "state", CHOICE_AMONG(operation_state_names),
	  "How far it has got. All states but `queued` and `running` are final." },
	{ "target_type", CHOICE("sandbox", "volume"), "The kind of thing that it changes." },
	{ "target_id", STRING, "The sandbox or volume that it changes." },
	{ "progress_message", STRING, "The same as `state`." },
	{ "terminal_error_code", STRING,
	  "The code of its error, if it has not succeeded.", NULLABLE },
	{ "terminal_error", VIEW(
		{ "operation_id", &operation_id_schema, "The operation's id." },
		{ "kind", STRING, "The operation's kind." },
		{ "message", STRING, "What went wrong, for people." },
	  ), "Its error, if it has not succeeded.", NULLABLE },
	{ "result", VIEW(
		{ "type", CHOICE("sandbox"), "The kind of result." },
		{ "sandbox_id", &sandbox_id_schema, "The sandbox's id." },
		{ "state", &sandbox_state_schema, "The state in which it left the sandbox." },
		{ "action", STRING,
		  "What was done, such as `pause`. It is null for a create.", NULLABLE },
		{ "snapshot_id", STRING,
		  "The snapshot that was taken or rolled back to.", OPTIONAL },
		{ "controller_response", ALWAYS_NULL, "Present for SPACE's clients." },
	  ), "Its result, once it has succeeded on a sandbox.", NULLABLE },
	{ "created_at", TIME, "When it was queued." },
	{ "started_at", TIME, "When it began to run.", NULLABLE },
	{ "completed_at", TIME, "When it became final.", NULLABLE },
	{ "updated_at", TIME, "When it last changed." },
) };

const struct schema accepted_schema = { TYPE_VIEW, "Accepted",
	"The reply to a request that queues an operation.", FIELDS(
	{ "operation_id", &operation_id_schema, "The operation's id." },
	{ "sandbox_id", &sandbox_id_schema, "The sandbox that it creates or changes." },
	{ "snapshot_id", STRING, "The snapshot that it takes or rolls back to.", OPTIONAL },
	{ "sandbox_ids", ARRAY_OF(&sandbox_id_schema), "The children of a fork, or a replay.", OPTIONAL },
	{ "undo_step", INTEGER, "The step to rewind to, to undo a rewind.", OPTIONAL },
	{ "operation", &operation_schema,
	  "The operation, if it is final or if the request had `Prefer: wait`.", OPTIONAL },
) };

const struct schema volume_operation_schema = { TYPE_VIEW, "VolumeOperation",
	"The reply to a request that creates or deletes a volume.", FIELDS(
	{ "operation_id", &operation_id_schema, "The operation's id." },
	{ "volume_id", UUID, "The volume's id." },
	{ "operation", &operation_schema, "The operation, which has succeeded." },
) };
// clang-format on

static const char *target_type_of(const struct operation *operation)
{
	return id_valid(operation->sandbox_id, "sbx_") ? "sandbox" : "volume";
}

static const char *shown_snapshot(const struct operation *operation)
{
	return operation->verb == VERB_SNAPSHOT || operation->verb == VERB_ROLLBACK
		       ? operation->snapshot_id
		       : NULL;
}

// clang-format off
static json_t *result_view(const struct operation *operation)
{
	if (operation->state != OPERATION_SUCCEEDED || !id_valid(operation->sandbox_id, "sbx_"))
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
	json_auto_t *kind = json_sprintf("%s_%s", verb_names[operation->verb], target_type_of(operation));
	json_t *failure = !operation->error_code[0] ? NULL : json_pack("{ss sO so}",
		"operation_id", operation->id,
		"kind", kind,
		"message", json_text_or_null(operation->error_message));
	return json_pack("{ss sO ss ss ss ss so so? so? so so so so}",
		"id", operation->id,
		"kind", kind,
		"state", operation_state_names[operation->state],
		"target_type", target_type_of(operation),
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

int reply_accepted_with(struct request *request, const struct operation *accepted, json_t *more,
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
	json_t *view = json_pack("{ss ss ss* so*}", "operation_id", latest.id, "sandbox_id",
				 latest.sandbox_id, "snapshot_id", shown_snapshot(&latest),
				 "operation", embedded);
	json_object_update(view, more);
	return reply_json(request, 202, view);
}

int reply_accepted(struct request *request, const struct operation *accepted, json_t *children,
		   struct error *err)
{
	json_auto_t *more = json_pack("{sO*}", "sandbox_ids", children);
	return reply_accepted_with(request, accepted, more, err);
}

int reply_volume_operation(struct request *request, const struct operation *operation)
{
	return reply_json(request, 202,
			  json_pack("{ss ss so}", "operation_id", operation->id, "volume_id",
				    operation->sandbox_id, "operation", operation_view(operation)));
}

static int get_operation(struct request *request, struct error *err)
{
	int64_t deadline;
	request_wait_deadline(request, &deadline);
	struct operation operation = { 0 };
	if (operations_get(request->services->operations, &request->caller, request->params[0],
			   deadline, &operation, err) < 0)
		return -1;
	return reply_json(request, 200, operation_view(&operation));
}

// clang-format off
static const struct route routes[] = {
	{ "GET", "/v1/operations/{op_}", KEY, get_operation,
	  DOC("getOperation", "Get an operation"), HEADERS(PREFER_WAIT),
	  REPLY(200, "The operation.", &operation_schema) },
};
// clang-format on

const struct route_table operation_routes = { "Operations", routes, COUNT(routes) };
