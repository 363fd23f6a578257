/* Routes that make and change sandboxes. E2B's pause is our suspend, or without memory our stop. */
#include "api/e2b/handlers.h"
#include "api/e2b/names.h"
#include "api/e2b/network.h"
#include "api/e2b/views.h"
#include "api/relay/relay.h"
#include "control/common/limits.h"
#include "control/sandboxes/execution/workflows.h"
#include "control/sandboxes/idle/expiry.h"

#define EGRESS_OPTIONS "allowOut", "denyOut", "dnsServers", "rules"
#define INGRESS_OPTIONS "maskRequestHost", "httpsPorts", "exposeLocalhostPorts"

/* `ms` stays as it is if the member is absent. */
static int read_seconds(const json_t *body, const char *name, int64_t least, int64_t *ms,
			struct error *err)
{
	int64_t seconds = UNSET;
	if (member_int(body, name, &seconds, err) < 0)
		return -1;
	if (seconds == UNSET)
		return 0;
	if (check_range(name, seconds, least, EXPIRY_TERM_MAX / 1000, err) < 0)
		return -1;
	*ms = SECONDS(seconds);
	return 0;
}

static json_t *members_named(const json_t *object, const char *const *names)
{
	json_t *chosen = json_object();
	for (; *names; names++)
		if (json_object_get(object, *names) &&
		    !json_is_null(json_object_get(object, *names)))
			json_object_set(chosen, *names, json_object_get(object, *names));
	return chosen;
}

/* A create, and what its request points to. */
struct create {
	struct sandbox_request request;
	struct expiry_terms expiry;
	struct port_defaults ports;
	struct path source;
};

static void create_clear(struct create *create)
{
	json_decref(create->request.network_policy);
	json_decref(create->request.policy_wording);
	json_decref(create->request.given_options);
	json_decref(create->request.idle_policy);
	json_decref(create->request.volume_mounts);
	port_defaults_clear(&create->ports);
}

static enum verb ending_of(bool pauses, bool keeps_memory)
{
	if (!pauses)
		return VERB_DELETE;
	return keeps_memory ? VERB_SUSPEND : VERB_STOP;
}

static int read_lifecycle(struct e2b_call *call, struct create *create, struct error *err)
{
	struct expiry_terms *expiry = &create->expiry;
	bool pauses = false, keeps_memory = true, resumes = false;
	json_t *resumption = NULL;
	expiry->term_ms = strstr(call->head->target, "/v2/") ? MINUTES(5) : SECONDS(15);
	if (read_seconds(call->body, "timeout", 0, &expiry->term_ms, err) < 0 ||
	    read_seconds(call->body, "pausedRetentionSeconds", 1, &expiry->retention_ms, err) < 0 ||
	    member_bool(call->body, "autoPause", &pauses, err) < 0 ||
	    member_bool(call->body, "autoPauseMemory", &keeps_memory, err) < 0 ||
	    member_of_type(call->body, "autoResume", JSON_OBJECT, &resumption, err) < 0 ||
	    member_bool(resumption, "enabled", &resumes, err) < 0)
		return -1;
	if (resumes && !keeps_memory)
		return error_set(err, ERR_INVALID, "autoResume needs autoPauseMemory");

	expiry->ending = ending_of(pauses, keeps_memory);
	create->request.idle_policy =
		resumes ? json_pack("{s{s[ss]}}", "wake", "on", "access", "command")
			: json_object();
	return 0;
}

static int read_network(struct e2b_call *call, struct create *create, struct error *err)
{
	json_t *options = NULL;
	bool allows_internet = true, is_public = true;
	if (member_of_type(call->body, "network", JSON_OBJECT, &options, err) < 0 ||
	    e2b_check_members(options,
			      STRINGS(EGRESS_OPTIONS, INGRESS_OPTIONS, "allowPublicTraffic"),
			      err) < 0 ||
	    e2b_check_ingress(options, err) < 0 ||
	    member_bool(options, "allowPublicTraffic", &is_public, err) < 0 ||
	    member_bool(call->body, "allow_internet_access", &allows_internet, err) < 0)
		return -1;
	struct sandbox_request *request = &create->request;
	request->network_policy = e2b_policy(call, options, allows_internet, err);
	if (!request->network_policy)
		return -1;

	json_auto_t *egress = members_named(options, STRINGS(EGRESS_OPTIONS));
	json_t *ingress = members_named(options, STRINGS(INGRESS_OPTIONS));
	json_t *internet = json_object_get(call->body, "allow_internet_access");
	create->ports = (struct port_defaults){ is_public, ingress };
	request->policy_wording = e2b_policy_wording(request->network_policy, egress, internet);
	request->given_options = json_pack("{sO sO? sO}", "egress", egress, "internet", internet,
					   "ingress", ingress);
	return 0;
}

static int read_source(struct e2b_call *call, struct create *create, struct error *err)
{
	scoped(template) template = { 0 };
	scoped(variant) variant = { 0 };
	scoped(snapshot) snapshot = { 0 };
	const char *name = "";
	if (member_required(call->body, "templateID", err) < 0 ||
	    member_text(call->body, "templateID", &name, err) < 0)
		return -1;
	if (e2b_find_template(call, name, &create->source, &template, &variant, err) == 0) {
		create->request.template = create->source.text;
		return 0;
	}
	struct error absent;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	if (e2b_find_snapshot(call, name, &snapshot, &absent) < 0) {
		if (absent.kind == ERR_UNAVAILABLE)
			*err = absent;
		return -1;
	}
	create->source = path_of("%s", snapshot.id);
	create->request.snapshot = create->source.text;
	return 0;
}

static int read_settings(const json_t *body, struct sandbox_request *request, struct error *err)
{
	struct resources *size = &request->resources;
	*size = (struct resources){ UNSET, UNSET, UNSET };
	if (member_of_type(body, "metadata", JSON_OBJECT, &request->metadata, err) < 0 ||
	    member_of_type(body, "envVars", JSON_OBJECT, &request->env, err) < 0 ||
	    member_int(body, "cpuCount", &size->vcpu, err) < 0 ||
	    e2b_read_memory(body, &size->memory_mib, err) < 0)
		return -1;
	const char *name;
	json_t *value;
	json_object_foreach(request->env, name, value)
		if (json_is_string(value) && strstr(json_string_value(value), SECRET_MARK))
			return error_set(err, ERR_INVALID,
					 "Airlock does not support a secret in envVars, as in "
					 "%.100s; put it in a network rule",
					 name);
	return 0;
}

static int reply_connection(struct e2b_call *call, int status, const char *sandbox_id,
			    struct error *err)
{
	json_t *view = e2b_connection_view(call, sandbox_id, err);
	if (!view)
		return -1;
	return e2b_reply(call, status, view);
}

int e2b_create(struct e2b_call *call, struct error *err)
{
	scoped(create) create = { .request = { .expiry = &create.expiry, .ports = &create.ports } };
	struct idempotency idempotency = { .route = "E2B create" };
	/* Every sandbox is `secure`: its access token is all that some SDKs name it by. */
	if (e2b_read_body(call,
			  STRINGS("templateID", "timeout", "cpuCount", "memoryMB", "metadata",
				  "envVars", "secure", "allow_internet_access", "network",
				  "autoPause", "autoPauseMemory", "autoResume",
				  "pausedRetentionSeconds", "volumeMounts"),
			  err) < 0 ||
	    e2b_read_mounts(call->body, &create.request.volume_mounts, err) < 0 ||
	    api_idempotency_key(call->head, &idempotency.key, err) < 0 ||
	    read_settings(call->body, &create.request, err) < 0 ||
	    read_lifecycle(call, &create, err) < 0 || read_network(call, &create, err) < 0 ||
	    read_source(call, &create, err) < 0)
		return -1;
	int relayed = call->services->relay->ops->create(
		call->services->relay, call->http, &call->caller, &create.request, call->body, err);
	if (relayed)
		return relayed;
	struct id id;
	if (workflow_create(call->services->sandboxes, &call->caller, &idempotency, &create.request,
			    &id, err) < 0)
		return -1;
	return reply_connection(call, 201, id.text, err);
}

static int check_same_size(const json_t *body, const struct sandbox *sandbox, struct error *err)
{
	struct resources size = sandbox->resolved;
	if (member_int(body, "cpuCount", &size.vcpu, err) < 0 ||
	    e2b_read_memory(body, &size.memory_mib, err) < 0)
		return -1;
	if (memcmp(&size, &sandbox->resolved, sizeof(size)) != 0)
		return error_set(err, ERR_INVALID,
				 "Airlock does not support another cpuCount or memoryMB on resume");
	return 0;
}

int e2b_connect(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	struct bring_up_request request = { .with_memory = true, .term_ms = MINUTES(5) };
	if (e2b_read_body(call, STRINGS("timeout", "memory", "cpuCount", "memoryMB"), err) < 0 ||
	    read_seconds(call->body, "timeout", 0, &request.term_ms, err) < 0 ||
	    member_bool(call->body, "memory", &request.with_memory, err) < 0 ||
	    e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0 ||
	    check_same_size(call->body, &sandbox, err) < 0)
		return -1;
	enum bring_up outcome = workflow_bring_up(call->services->sandboxes, &call->caller,
						  &sandbox, &request, err);
	if (outcome == BRING_UP_FAILED)
		return -1;
	return reply_connection(call, outcome == BROUGHT_UP ? 201 : 200, sandbox.id, err);
}

/* The forerunner of connect, which older SDKs call. */
int e2b_resume(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	struct bring_up_request request = { .with_memory = true, .term_ms = SECONDS(15) };
	if (e2b_read_body(call, STRINGS("timeout"), err) < 0 ||
	    read_seconds(call->body, "timeout", 0, &request.term_ms, err) < 0 ||
	    e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0)
		return -1;
	if (text_equal(e2b_state(&sandbox), "running"))
		return error_set(err, ERR_CONFLICT, "the sandbox is running already");
	if (workflow_bring_up(call->services->sandboxes, &call->caller, &sandbox, &request, err) ==
	    BRING_UP_FAILED)
		return -1;
	return reply_connection(call, 201, sandbox.id, err);
}

/* A sandbox that has failed counts as gone, but still has to go. */
int e2b_kill(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0 &&
	    sandbox.state != SANDBOX_FAILED)
		return -1;
	if (workflow_delete(call->services->sandboxes, &call->caller, sandbox.id, err) < 0)
		return -1;
	return e2b_reply(call, 204, NULL);
}

int e2b_pause(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	struct put_away_request request = { .with_memory = true };
	if (e2b_read_body(call, STRINGS("memory", "requireHealthyGuest"), err) < 0 ||
	    member_bool(call->body, "memory", &request.with_memory, err) < 0 ||
	    member_bool(call->body, "requireHealthyGuest", &request.needs_healthy_guest, err) < 0 ||
	    e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0)
		return -1;
	if (text_equal(e2b_state(&sandbox), "paused"))
		return error_set(err, ERR_CONFLICT, "the sandbox is paused already");
	if (workflow_put_away(call->services->sandboxes, &call->caller, sandbox.id, &request, err) <
	    0)
		return -1;
	return e2b_reply(call, 204, NULL);
}

static int change_expiry(struct e2b_call *call, const struct expiry_change *change,
			 struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0)
		return -1;
	if (expiry_change(call->services->sandboxes, &call->caller, sandbox.id, change, err) < 0) {
		if (err->kind == ERR_CONFLICT)
			return error_as(err, ERR_NOT_FOUND);
		return -1;
	}
	return e2b_reply(call, 204, NULL);
}

int e2b_set_timeout(struct e2b_call *call, struct error *err)
{
	struct expiry_change change = { 0, UNSET };
	if (e2b_read_body(call, STRINGS("timeout"), err) < 0 ||
	    member_required(call->body, "timeout", err) < 0 ||
	    read_seconds(call->body, "timeout", 0, &change.term_ms, err) < 0)
		return -1;
	return change_expiry(call, &change, err);
}

int e2b_refresh(struct e2b_call *call, struct error *err)
{
	struct expiry_change change = { SECONDS(15), UNSET, .only_lengthens = true };
	if (e2b_read_body(call, STRINGS("duration"), err) < 0 ||
	    read_seconds(call->body, "duration", 0, &change.term_ms, err) < 0)
		return -1;
	return change_expiry(call, &change, err);
}

int e2b_set_retention(struct e2b_call *call, struct error *err)
{
	struct expiry_change change = { UNSET, 0 };
	if (e2b_read_body(call, STRINGS("pausedRetentionSeconds"), err) < 0 ||
	    read_seconds(call->body, "pausedRetentionSeconds", 1, &change.retention_ms, err) < 0)
		return -1;
	return change_expiry(call, &change, err);
}

int e2b_set_network(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	bool allows_internet = true;
	if (e2b_read_body(call, STRINGS(EGRESS_OPTIONS, "allow_internet_access"), err) < 0 ||
	    member_bool(call->body, "allow_internet_access", &allows_internet, err) < 0 ||
	    e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0)
		return -1;
	json_auto_t *policy = e2b_policy(call, call->body, allows_internet, err);
	if (!policy)
		return -1;
	json_object_update_new(policy, members_named(sandbox.network_policy, STRINGS("profiles")));

	json_auto_t *egress = members_named(call->body, STRINGS(EGRESS_OPTIONS));
	json_t *internet = json_object_get(call->body, "allow_internet_access");
	json_auto_t *wording = e2b_policy_wording(policy, egress, internet);
	const struct sandbox_update update = { .network_policy = policy,
					       .policy_wording = wording };
	if (workflow_update(call->services->sandboxes, &call->caller, sandbox.id, &update, err) < 0)
		return -1;
	return e2b_reply(call, 204, NULL);
}

struct fork_results {
	struct e2b_call *call;
	json_t *list;
};

static json_t *failure_view(const struct e2b_call *call, const struct error *failure)
{
	json_t *message = json_text(error_message_for(failure, call->request_id));
	return json_pack("{s{si so}}", "error", "code", error_status(failure), "message", message);
}

static json_t *child_view(struct e2b_call *call, const char *child_id)
{
	struct error err;
	json_t *view = e2b_connection_view(call, child_id, &err);
	if (!view)
		return failure_view(call, &err);
	return json_pack("{so}", "sandbox", view);
}

static void add_child(void *context, const char *child_id, const struct error *failure)
{
	struct fork_results *results = context;
	json_t *view = failure ? failure_view(results->call, failure)
			       : child_view(results->call, child_id);
	json_array_append_new(results->list, view);
}

int e2b_fork(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	struct fork_request request = { .count = 1,
					.inherits_terms = true,
					.term_ms = SECONDS(15) };
	if (e2b_read_body(call, STRINGS("count", "timeout"), err) < 0 ||
	    member_int(call->body, "count", &request.count, err) < 0 ||
	    e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0)
		return -1;
	if (!text_equal(e2b_state(&sandbox), "running"))
		return error_set(err, ERR_CONFLICT, "the sandbox is paused; connect to it first");
	if (read_seconds(call->body, "timeout", 0, &request.term_ms, err) < 0)
		return -1;

	json_auto_t *list = json_array();
	struct fork_results results = { call, list };
	if (workflow_fork(call->services->sandboxes, &call->caller, sandbox.id, &request, add_child,
			  &results, err) < 0)
		return -1;
	return e2b_reply(call, 201, json_incref(list));
}
