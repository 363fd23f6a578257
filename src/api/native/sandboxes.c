/* Routes for sandboxes. */
#include <inttypes.h>

#include "control/sandboxes/settings.h"

#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "api/native/sandbox_filter.h"
#include "api/relay/relay.h"

#include "control/sandboxes/idle_policy.h"

// clang-format off
json_t *resources_view(const struct resources *resources)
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

static json_t *reason_view(const struct sandbox *sandbox)
{
	if (!sandbox->reason_code[0])
		return json_null();
	return json_pack("{ss so}",
		"code", sandbox->reason_code,
		"message", json_text_or_null(sandbox->reason));
}

static json_t *timeout_view(const struct idle_timeout *idle)
{
	return idle->after_ms ? json_sprintf("%" PRId64 "s", (idle->after_ms + 999) / 1000) : json_null();
}

static json_t *sandbox_view(const struct services *services, const struct sandbox *sandbox)
{
	struct idle_timeout idle = sandboxes_timeout(services->sandboxes, sandbox);
	const char *state = sandbox_state_names[sandbox->state];
	bool running = sandbox->state == SANDBOX_RUNNING;
	bool placed = running || sandbox->state == SANDBOX_PAUSED;
	return json_pack("{ss ss? so so ss so ss? s[oo] ss so so so so so sO so so so sO sO so so ss? so}",
		"id", sandbox->id,
		"name", sandbox->name,
		"project", json_text_or_null(sandbox->scope.project),
		"user", json_text_or_null(sandbox->scope.user),
		"state", state,
		"state_reason", reason_view(sandbox),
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
		"parent_id", json_text_or_null(sandbox->parent_id),
		"ancestors", sandbox->ancestors,
		"auto_lifecycle", sandbox->idle_policy,
		"expires_at", json_time_or_null(idle.expires_at),
		"idle_timeout", timeout_view(&idle),
		"idle_action", idle.action,
		"node_id", json_text_or_null(sandbox->node_id[0] ? sandbox->node_id : services->nodes->default_id));
}
// clang-format on

/* Firecracker's name stands for whichever VMM the node has, so that SPACE clients run anywhere. */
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

static int read_idle_policy(const json_t *body, json_t **policy, struct error *err)
{
	const char *timeout = NULL, *action = NULL;
	json_t *whole = NULL;
	if (member_of_type(body, "auto_lifecycle", JSON_OBJECT, &whole, err) < 0 ||
	    member_text(body, "idle_timeout", &timeout, err) < 0 ||
	    member_text(body, "idle_action", &action, err) < 0)
		return -1;
	if (whole && (timeout || action))
		return error_field(err, "auto_lifecycle",
				   "give auto_lifecycle or idle_timeout, not both");
	*policy = timeout || action ? idle_policy_of_timeout(timeout, action, err)
				    : json_incref(whole);
	return *policy || !(timeout || action) ? 0 : -1;
}

int read_resources(const json_t *body, struct resources *size, struct error *err)
{
	json_t *given = NULL;
	*size = (struct resources){ UNSET, UNSET, UNSET };
	if (member_of_type(body, "resources", JSON_OBJECT, &given, err) < 0 ||
	    member_int(given, "vcpu", &size->vcpu, err) < 0 ||
	    member_int(given, "memory_mib", &size->memory_mib, err) < 0)
		return -1;
	return member_int(given, "disk_mib", &size->disk_mib, err);
}

int create_sandbox(struct request *request, struct error *err)
{
	if (request_read_json(request, err) < 0)
		return -1;
	const json_t *body = request->body;
	struct sandbox_request wish = { 0 };
	struct operation operation = { 0 };
	json_auto_t *idle_policy = NULL;
	if (read_idle_policy(body, &idle_policy, err) < 0)
		return -1;
	wish.idle_policy = idle_policy;
	if (member_text(body, "snapshot", &wish.snapshot, err) < 0 ||
	    member_text(body, "template", &wish.template, err) < 0 ||
	    member_text(body, "name", &wish.name, err) < 0 ||
	    member_of_type(body, "env", JSON_OBJECT, &wish.env, err) < 0 ||
	    member_of_type(body, "metadata", JSON_OBJECT, &wish.metadata, err) < 0 ||
	    read_resources(body, &wish.resources, err) < 0 ||
	    member_of_type(body, "network_policy", JSON_OBJECT, &wish.network_policy, err) < 0 ||
	    read_scope(body, &wish.scope, err) < 0 || check_runtime(body, err) < 0 ||
	    members_unsupported(body, STRINGS("volume_mounts"), err) < 0)
		return -1;
	int relayed = request->services->relay->ops->create(request->services->relay, request->call,
							    &request->caller, &wish, body, err);
	if (relayed)
		return relayed;
	if (sandboxes_create(request->services->sandboxes, &request->caller, &request->idempotency,
			     &wish, &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

int change_sandbox(struct request *request, struct error *err)
{
	struct operation operation = { 0 };
	if (sandboxes_change(request->services->sandboxes, &request->caller, &request->idempotency,
			     request->params[0], (enum verb)request->argument, &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

/* `{mode: "set", policy}` or `{mode: "inherit_template_default"}` */
static int read_change(const json_t *body, const char *key, json_t **policy, bool *inherit,
		       struct error *err)
{
	json_t *change = NULL;
	if (member_of_type(body, key, JSON_OBJECT, &change, err) < 0 ||
	    (change && members_known(change, STRINGS("mode", "policy"), err) < 0) ||
	    member_of_type(change, "policy", JSON_OBJECT, policy, err) < 0)
		return -1;
	const char *mode = json_get_text(change, "mode");
	*inherit = text_equal(mode, "inherit_template_default");
	if (!change || (*policy ? text_equal(mode, "set") : *inherit))
		return 0;
	return error_set(err, ERR_WRONG_SHAPE,
			 "%s has the mode set and a policy, or the mode inherit_template_default",
			 key);
}

int update_sandbox(struct request *request, struct error *err)
{
	struct sandbox_update update = { .policy_tag = h1_get(request->head, "If-Match") };
	struct operation operation = { 0 };
	bool default_idle_policy;
	if (request_read_strict_json(
		    request, STRINGS("metadata", "network_policy", "resources", "auto_lifecycle"),
		    err) < 0 ||
	    member_of_type(request->body, "metadata", JSON_OBJECT, &update.metadata, err) < 0 ||
	    read_change(request->body, "network_policy", &update.network_policy,
			&update.inherit_policy, err) < 0 ||
	    read_change(request->body, "auto_lifecycle", &update.idle_policy, &default_idle_policy,
			err) < 0 ||
	    members_unsupported(request->body, STRINGS("resources"), err) < 0)
		return -1;
	json_auto_t *standard = default_idle_policy ? idle_policy_default() : NULL;
	update.idle_policy = standard ? standard : update.idle_policy;
	if (sandboxes_update(request->services->sandboxes, &request->caller, &request->idempotency,
			     request->params[0], &update, &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

int set_timeout(struct request *request, struct error *err)
{
	const char *timeout = NULL, *id = request->params[0];
	struct operation queued = { 0 }, operation = { 0 };
	scoped(sandbox) sandbox = { 0 };
	if (request_read_json(request, err) < 0 ||
	    member_required(request->body, "timeout", err) < 0 ||
	    member_text(request->body, "timeout", &timeout, err) < 0 ||
	    sandboxes_set_timeout(request->services->sandboxes, &request->caller,
				  &request->idempotency, id, timeout, &queued, err) < 0 ||
	    operations_get(request->services->operations, &request->caller, queued.id,
			   deadline_in(MINUTES(1)), &operation, err) < 0 ||
	    sandboxes_get(request->services->sandboxes, &request->caller, id, &sandbox, err) < 0)
		return -1;
	if (operation.state != OPERATION_SUCCEEDED)
		return error_set(err, ERR_TIMEOUT,
				 "the change waits behind other operations, as %s", operation.id);
	struct idle_timeout now = sandboxes_timeout(request->services->sandboxes, &sandbox);
	return reply_json(request, 200,
			  json_pack("{ss so so}", "sandbox_id", id, "idle_timeout",
				    timeout_view(&now), "expires_at",
				    json_time_or_null(now.expires_at)));
}

int get_sandbox(struct request *request, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(request->services->sandboxes, &request->caller, request->params[0],
			  &sandbox, err) < 0)
		return -1;
	return reply_json(request, 200, sandbox_view(request->services, &sandbox));
}

struct sandbox_listing {
	struct request *request;
	struct sandbox_filter filter;
};

static void sandbox_listing_clear(struct sandbox_listing *listing)
{
	sandbox_filter_clear(&listing->filter);
}

static int fetch_batch(void *context, const struct page *page, struct records *batch,
		       struct error *err)
{
	const struct request *request = ((struct sandbox_listing *)context)->request;
	return sandboxes_list(request->services->sandboxes, &request->caller, page, batch, err);
}

static int show_match(void *context, const void *sandbox, json_t **view, struct error *err)
{
	const struct sandbox_listing *listing = context;
	if (sandbox_filter_passes(&listing->filter, sandbox))
		*view = sandbox_view(listing->request->services, sandbox);
	return 0;
}

static const char *place_of(const void *sandbox)
{
	return sandbox_place(sandbox);
}

int list_sandboxes(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(sandbox_listing) context = { request };
	struct listing listing = { fetch_batch, show_match, &context, place_of };
	if (request_read_page(request, "sandboxes", request->caller.org_id, &pager, err) < 0 ||
	    sandbox_filter_parse(request->query, &context.filter, err) < 0 ||
	    pager_fill(&pager, &listing, err) < 0)
		return -1;
	return reply_page(request, &pager);
}
