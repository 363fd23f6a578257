/* Routes for sandboxes and their operations. */
#include "control/sandboxes.h"

#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "control/lifecycle.h"

// clang-format off
static json_t *resources_view(const struct resources *resources)
{
	return json_pack("{so so so}",
		"vcpu", json_int_or_null(resources->vcpu),
		"memory_mib", json_int_or_null(resources->memory_mib),
		"disk_mib", json_int_or_null(resources->disk_mib));
}

static json_t *condition_view(const char *type, const char *status, const char *state)
{
	return json_pack("{ss ss ss so}",
		"condition_type", type,
		"status", status,
		"reason", state,
		"message", json_sprintf("the sandbox is %s", state));
}

static json_t *sandbox_view(const struct sandbox *sandbox)
{
	const char *state = sandbox_state_names[sandbox->state];
	bool running = sandbox->state == SANDBOX_RUNNING;
	bool placed = running || sandbox->state == SANDBOX_PAUSED;
	return json_pack("{ss ss? so so ss ss? s[oo] ss so so so so so sO so so sn sn sn}",
		"id", sandbox->id,
		"name", sandbox->name,
		"project", json_text_or_null(sandbox->scope.project),
		"user", json_text_or_null(sandbox->scope.user),
		"state", state,
		"failure_code", sandbox->state == SANDBOX_FAILED ? "runtime_failure" : NULL,
		"conditions",
			condition_view("ready", running ? "true" : "false", state),
			condition_view("network_ready", placed ? "true" : "unknown", state),
		"template", sandbox->template,
		"template_digest", json_sprintf("sha256:%s", sandbox->template_digest.hex),
		"resources", resources_view(&sandbox->requested),
		"resolved_resources", resources_view(&sandbox->resolved),
		"vmm", json_text_or_null(sandbox->vmm),
		"accelerator", json_text_or_null(sandbox->accelerator),
		"metadata", sandbox->metadata,
		"created_at", json_time_or_null(sandbox->created_at),
		"updated_at", json_time_or_null(sandbox->updated_at),
		"expires_at", "idle_timeout", "idle_action");
}

static json_t *result_view(const struct operation *operation)
{
	if (operation->state != OPERATION_SUCCEEDED)
		return NULL;
	return json_pack("{ss ss ss ss? sn}",
		"type", "sandbox",
		"sandbox_id", operation->sandbox_id,
		"state", operation->final_state[0] ? operation->final_state
						   : sandbox_state_names[verb_goal(operation->verb)],
		"action", operation->verb == VERB_CREATE ? NULL : verb_names[operation->verb],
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

static int reply_accepted(struct request *request, const struct operation *accepted,
			  struct error *err)
{
	json_decref(take(request->body)); /* the wait may be long */
	int64_t deadline;
	bool waiting = request_wait_deadline(request, &deadline);
	struct operation latest = *accepted;
	if (waiting && operations_get(request->control, &request->caller, accepted->id, deadline,
				      &latest, err) < 0)
		return -1;
	json_t *embedded = waiting || latest.completed_at ? operation_view(&latest) : NULL;
	return reply_json(request, 202,
			  json_pack("{ss ss so*}", "operation_id", latest.id, "sandbox_id",
				    latest.sandbox_id, "operation", embedded));
}

/* Firecracker's name stands for the node's VMM, whichever that is, so SPACE clients run anywhere.
 */
static int check_runtime(const json_t *body, struct error *err)
{
	const char *runtime = "fc";
	if (member_text(body, "runtime", &runtime, err) < 0)
		return -1;
	if (text_equal(runtime, "fc") || text_equal(runtime, "firecracker"))
		return 0;
	static const char *const others[] = { "cloud-hypervisor", "ch", "gvisor", "gv" };
	FOREACH(other, others)
		if (text_equal(runtime, *other))
			return error_field(err, "runtime",
					   "this server does not have the runtime %s", *other);
	return error_set(err, ERR_WRONG_SHAPE, "runtime must be fc or firecracker");
}

int create_sandbox(struct request *request, struct error *err)
{
	if (request_read_json(request, err) < 0)
		return -1;
	const json_t *body = request->body;
	struct sandbox_request wish = { .resources = { UNSET, UNSET, UNSET } };
	struct operation operation = { 0 };
	json_t *resources = NULL;
	if (member_text(body, "template", &wish.template, err) < 0 ||
	    member_text(body, "name", &wish.name, err) < 0 ||
	    member_of_type(body, "env", JSON_OBJECT, &wish.env, err) < 0 ||
	    member_of_type(body, "metadata", JSON_OBJECT, &wish.metadata, err) < 0 ||
	    member_of_type(body, "resources", JSON_OBJECT, &resources, err) < 0 ||
	    member_int(resources, "vcpu", &wish.resources.vcpu, err) < 0 ||
	    member_int(resources, "memory_mib", &wish.resources.memory_mib, err) < 0 ||
	    member_int(resources, "disk_mib", &wish.resources.disk_mib, err) < 0 ||
	    member_of_type(body, "network_policy", JSON_OBJECT, &wish.network_policy, err) < 0 ||
	    read_scope(body, &wish.scope, err) < 0 || check_runtime(body, err) < 0 ||
	    members_unsupported(body,
				STRINGS("auto_lifecycle", "idle_timeout", "idle_action", "snapshot",
					"volume_mounts"),
				err) < 0 ||
	    sandboxes_create(request->control, &request->caller, &request->idempotency, &wish,
			     &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, err);
}

int change_sandbox(struct request *request, struct error *err)
{
	struct operation operation = { 0 };
	if (sandboxes_change(request->control, &request->caller, &request->idempotency,
			     request->params[0], (enum verb)request->argument, &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, err);
}

static int read_policy_change(const json_t *body, struct sandbox_update *update, struct error *err)
{
	json_t *change = NULL;
	if (member_of_type(body, "network_policy", JSON_OBJECT, &change, err) < 0 ||
	    (change && members_known(change, STRINGS("mode", "policy"), err) < 0) ||
	    member_of_type(change, "policy", JSON_OBJECT, &update->network_policy, err) < 0)
		return -1;
	const char *mode = json_get_text(change, "mode");
	update->inherit_policy = text_equal(mode, "inherit_template_default");
	if (!change || (update->network_policy ? text_equal(mode, "set") : update->inherit_policy))
		return 0;
	return error_set(err, ERR_WRONG_SHAPE,
			 "network_policy has the mode set and a policy, or the mode "
			 "inherit_template_default");
}

int update_sandbox(struct request *request, struct error *err)
{
	struct sandbox_update update = { .policy_tag = h1_get(request->head, "If-Match") };
	struct operation operation = { 0 };
	if (request_read_strict_json(
		    request, STRINGS("metadata", "network_policy", "resources", "auto_lifecycle"),
		    err) < 0 ||
	    member_of_type(request->body, "metadata", JSON_OBJECT, &update.metadata, err) < 0 ||
	    read_policy_change(request->body, &update, err) < 0 ||
	    members_unsupported(request->body, STRINGS("resources", "auto_lifecycle"), err) < 0 ||
	    sandboxes_update(request->control, &request->caller, &request->idempotency,
			     request->params[0], &update, &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, err);
}

int get_sandbox(struct request *request, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(request->control, &request->caller, request->params[0], &sandbox, err) <
	    0)
		return -1;
	return reply_json(request, 200, sandbox_view(&sandbox));
}

int list_sandboxes(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(records) found = { 0 };
	if (pager_init(&pager, request, "sandboxes", request->caller.org_id, err) < 0 ||
	    sandboxes_list(request->control, &request->caller, &pager.page, &found, err) < 0)
		return -1;
	const struct sandbox *sandboxes = found.items;
	for (size_t i = 0;
	     i < found.count && pager_add(&pager, sandboxes[i].id, sandbox_view(&sandboxes[i]));)
		i++;
	return pager_reply(&pager, request);
}

int get_operation(struct request *request, struct error *err)
{
	int64_t deadline;
	request_wait_deadline(request, &deadline);
	struct operation operation = { 0 };
	if (operations_get(request->control, &request->caller, request->params[0], deadline,
			   &operation, err) < 0)
		return -1;
	return reply_json(request, 200, operation_view(&operation));
}
