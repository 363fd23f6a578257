/* Routes that make and change sandboxes. E2B's pause is our suspend, or without memory our stop. */
#include "control/sandboxes/sandboxes.h"

#include "api/e2b/handlers.h"
#include "api/e2b/names.h"
#include "api/e2b/network.h"
#include "api/e2b/views.h"
#include "api/relay/relay.h"
#include "base/alloc.h"
#include "control/common/limits.h"
#include "control/sandboxes/access.h"
#include "control/sandboxes/forks.h"
#include "control/sandboxes/leases.h"
#include "control/sandboxes/queue.h"
#include "control/sandboxes/settings.h"
#include "control/sandboxes/snapshots.h"

#define EGRESS_OPTIONS "allowOut", "denyOut", "dnsServers", "rules"
#define INGRESS_OPTIONS "maskRequestHost", "httpsPorts", "exposeLocalhostPorts"

static const struct idempotency no_key = { 0 };

/* `ms` stays as it is if the member is absent. */
static int read_seconds(const json_t *body, const char *name, int64_t least, int64_t *ms,
			struct error *err)
{
	int64_t seconds = UNSET;
	if (member_int(body, name, &seconds, err) < 0 ||
	    (seconds != UNSET && check_range(name, seconds, least, LEASE_TERM_MAX / 1000, err) < 0))
		return -1;
	*ms = seconds == UNSET ? *ms : SECONDS(seconds);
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

static json_t *egress_notes(const json_t *options, const json_t *body)
{
	json_auto_t *egress = members_named(options, STRINGS(EGRESS_OPTIONS));
	return json_pack("{so sO?}", "egress", e2b_hide_values(egress), "internet",
			 json_object_get(body, "allow_internet_access"));
}

struct wish {
	struct sandbox_request request;
	struct lease lease;
	struct path source;
};

static void wish_clear(struct wish *wish)
{
	json_decref(wish->request.network_policy);
	json_decref(wish->request.idle_policy);
	lease_clear(&wish->lease);
}

static int read_lifecycle(struct e2b_call *call, struct wish *wish, struct error *err)
{
	bool pauses = false, keeps_memory = true, resumes = false;
	json_t *resumption = NULL;
	wish->lease.term_ms = strstr(call->head->target, "/v2/") ? MINUTES(5) : SECONDS(15);
	if (read_seconds(call->body, "timeout", 0, &wish->lease.term_ms, err) < 0 ||
	    read_seconds(call->body, "pausedRetentionSeconds", 1, &wish->lease.retention_ms, err) <
		    0 ||
	    member_bool(call->body, "autoPause", &pauses, err) < 0 ||
	    member_bool(call->body, "autoPauseMemory", &keeps_memory, err) < 0 ||
	    member_of_type(call->body, "autoResume", JSON_OBJECT, &resumption, err) < 0 ||
	    member_bool(resumption, "enabled", &resumes, err) < 0)
		return -1;
	if (resumes && !keeps_memory)
		return error_set(err, ERR_INVALID, "autoResume needs autoPauseMemory");
	wish->lease.ending = !pauses ? VERB_DELETE : keeps_memory ? VERB_SUSPEND : VERB_STOP;
	wish->request.idle_policy =
		resumes ? json_pack("{s{s[ss]}}", "wake", "on", "access", "command")
			: json_object();
	return 0;
}

static int read_network(struct e2b_call *call, struct wish *wish, struct error *err)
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
	wish->lease.ports_are_public = is_public;
	wish->lease.notes = egress_notes(options, call->body);
	json_object_set_new(wish->lease.notes, "ingress",
			    members_named(options, STRINGS(INGRESS_OPTIONS)));
	wish->request.network_policy = e2b_policy(call, options, allows_internet, err);
	return wish->request.network_policy ? 0 : -1;
}

static int read_source(struct e2b_call *call, struct wish *wish, struct error *err)
{
	scoped(template) template = { 0 };
	scoped(variant) variant = { 0 };
	scoped(snapshot) snapshot = { 0 };
	const char *name = "";
	if (member_required(call->body, "templateID", err) < 0 ||
	    member_text(call->body, "templateID", &name, err) < 0)
		return -1;
	if (e2b_find_template(call, name, &wish->source, &template, &variant, err) == 0) {
		wish->request.template = wish->source.text;
		return 0;
	}
	struct error absent;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	if (e2b_find_snapshot(call, name, &snapshot, &absent) < 0) {
		*err = absent.kind == ERR_UNAVAILABLE ? absent : *err;
		return -1;
	}
	wish->source = path_of("%s", snapshot.id);
	wish->request.snapshot = wish->source.text;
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

/* The caller never learns the id of a sandbox that has not come up, and so could not delete it. */
static json_t *await_birth(struct e2b_call *call, const char *sandbox_id, const char *operation_id,
			   struct error *err)
{
	if (e2b_await(call, operation_id, err) == 0)
		return e2b_connection_view(call, sandbox_id, err);
	sandboxes_change(call->services->sandboxes, &call->caller, &no_key, sandbox_id, VERB_DELETE,
			 &(struct operation){ 0 }, &(struct error){ 0 });
	return NULL;
}

int e2b_create(struct e2b_call *call, struct error *err)
{
	scoped(wish) wish = { .request.lease = &wish.lease };
	struct idempotency idempotency = { .route = "E2B create" };
	struct operation operation;
	/* Every sandbox is `secure`: its ticket is all that some SDKs name it by. */
	if (e2b_read_body(call,
			  STRINGS("templateID", "timeout", "cpuCount", "memoryMB", "metadata",
				  "envVars", "secure", "allow_internet_access", "network",
				  "autoPause", "autoPauseMemory", "autoResume",
				  "pausedRetentionSeconds"),
			  err) < 0 ||
	    api_idempotency_key(call->head, &idempotency.key, err) < 0 ||
	    read_settings(call->body, &wish.request, err) < 0 ||
	    read_lifecycle(call, &wish, err) < 0 || read_network(call, &wish, err) < 0 ||
	    read_source(call, &wish, err) < 0)
		return -1;
	int relayed = call->services->relay->ops->create(
		call->services->relay, call->http, &call->caller, &wish.request, call->body, err);
	if (relayed)
		return relayed;
	if (sandboxes_create(call->services->sandboxes, &call->caller, &idempotency, &wish.request,
			     &operation, err) < 0)
		return -1;
	json_t *view = await_birth(call, operation.sandbox_id, operation.id, err);
	return view ? e2b_reply(call, 201, view) : -1;
}

/* A conflict means that the sandbox is being deleted. */
static int change(struct e2b_call *call, const char *sandbox_id, enum verb verb, struct error *err)
{
	struct operation operation;
	if (sandboxes_change(call->services->sandboxes, &call->caller, &no_key, sandbox_id, verb,
			     &operation, err) < 0) {
		if (err->kind == ERR_CONFLICT)
			return error_as(err, ERR_NOT_FOUND);
		return -1;
	}
	return e2b_await(call, operation.id, err);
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
	struct lease_change term = { MINUTES(5), UNSET };
	enum sandbox_state heading;
	bool with_memory = true;
	if (e2b_read_body(call, STRINGS("timeout", "memory", "cpuCount", "memoryMB"), err) < 0 ||
	    read_seconds(call->body, "timeout", 0, &term.term_ms, err) < 0 ||
	    member_bool(call->body, "memory", &with_memory, err) < 0 ||
	    e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0 ||
	    check_same_size(call->body, &sandbox, err) < 0 ||
	    queue_heading(call->services->db, &sandbox, &heading, err) < 0)
		return -1;

	/* Waking what runs does nothing, but waits for a wake that is under way. */
	bool resumes = heading != SANDBOX_RUNNING,
	     boots = heading == SANDBOX_STOPPED || (resumes && !with_memory);
	if ((boots && change(call, sandbox.id, VERB_STOP, err) < 0) ||
	    ((resumes || sandbox.state != SANDBOX_RUNNING) &&
	     change(call, sandbox.id, boots ? VERB_START : VERB_WAKE, err) < 0))
		return -1;
	scoped(lease) lease = { 0 };
	if (lease_find(call->services->db, sandbox.id, &lease, err) < 0)
		return -1;
	term.only_lengthens = !resumes || lease.ends_at == NEVER;
	json_t *view =
		leases_change(call->services->sandboxes, &call->caller, sandbox.id, &term, err) < 0
			? NULL
			: e2b_connection_view(call, sandbox.id, err);
	return view ? e2b_reply(call, resumes ? 201 : 200, view) : -1;
}

/* One that has failed counts as gone, but still has to go. */
int e2b_kill(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0 &&
	    sandbox.state != SANDBOX_FAILED)
		return -1;
	if (change(call, sandbox.id, VERB_DELETE, err) < 0)
		return -1;
	return e2b_reply(call, 204, NULL);
}

int e2b_pause(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	auto_free struct usage_history *sign_of_life = xzalloc(sizeof(*sign_of_life));
	bool with_memory = true, is_strict = false;
	if (e2b_read_body(call, STRINGS("memory", "requireHealthyGuest"), err) < 0 ||
	    member_bool(call->body, "memory", &with_memory, err) < 0 ||
	    member_bool(call->body, "requireHealthyGuest", &is_strict, err) < 0 ||
	    e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0)
		return -1;
	if (text_equal(e2b_state(&sandbox), "paused"))
		return error_set(err, ERR_CONFLICT, "the sandbox is paused already");
	if ((is_strict &&
	     (access_await(call->services->sandboxes, sandbox.id, PLAIN_ACCESS, err) < 0 ||
	      sandboxes_recall_usage(call->services->sandboxes, &call->caller, sandbox.id,
				     sign_of_life, err) < 0)) ||
	    change(call, sandbox.id, with_memory ? VERB_SUSPEND : VERB_STOP, err) < 0)
		return -1;
	return e2b_reply(call, 204, NULL);
}

static int change_lease(struct e2b_call *call, const struct lease_change *wish, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0)
		return -1;
	if (leases_change(call->services->sandboxes, &call->caller, sandbox.id, wish, err) < 0) {
		if (err->kind == ERR_CONFLICT)
			return error_as(err, ERR_NOT_FOUND);
		return -1;
	}
	return e2b_reply(call, 204, NULL);
}

int e2b_set_timeout(struct e2b_call *call, struct error *err)
{
	struct lease_change wish = { 0, UNSET };
	if (e2b_read_body(call, STRINGS("timeout"), err) < 0 ||
	    member_required(call->body, "timeout", err) < 0 ||
	    read_seconds(call->body, "timeout", 0, &wish.term_ms, err) < 0)
		return -1;
	return change_lease(call, &wish, err);
}

int e2b_set_retention(struct e2b_call *call, struct error *err)
{
	struct lease_change wish = { UNSET, 0 };
	if (e2b_read_body(call, STRINGS("pausedRetentionSeconds"), err) < 0 ||
	    read_seconds(call->body, "pausedRetentionSeconds", 1, &wish.retention_ms, err) < 0)
		return -1;
	return change_lease(call, &wish, err);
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

	json_auto_t *notes = egress_notes(call->body, call->body);
	struct sandbox_update update = { .network_policy = policy, .lease_notes = notes };
	struct operation operation;
	if (sandboxes_update(call->services->sandboxes, &call->caller, &no_key, sandbox.id, &update,
			     &operation, err) < 0 ||
	    e2b_await(call, operation.id, err) < 0)
		return -1;
	return e2b_reply(call, 204, NULL);
}

static json_t *child_view(struct e2b_call *call, const char *child_id, struct error *err)
{
	scoped(records) operations = { 0 };
	if (operations_of_sandbox(call->services->operations, &call->caller, child_id, 0,
				  &operations, err) < 0)
		return NULL;
	if (operations.count)
		return await_birth(call, child_id, ((struct operation *)operations.items)->id, err);
	error_set(err, ERR_NOT_FOUND, "the child is gone");
	return NULL;
}

int e2b_fork(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	scoped(lease) lease = { 0 };
	json_auto_t *children = NULL;
	struct operation operation;
	int64_t count = 1;
	if (e2b_read_body(call, STRINGS("count", "timeout"), err) < 0 ||
	    member_int(call->body, "count", &count, err) < 0 ||
	    e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0 ||
	    lease_find(call->services->db, sandbox.id, &lease, err) < 0)
		return -1;
	if (!text_equal(e2b_state(&sandbox), "running"))
		return error_set(err, ERR_CONFLICT, "the sandbox is paused; connect to it first");
	lease.term_ms = SECONDS(15);
	if (read_seconds(call->body, "timeout", 0, &lease.term_ms, err) < 0 ||
	    sandboxes_fork(call->services->sandboxes, &call->caller, &no_key, sandbox.id,
			   &(struct fork_request){ count, .lease = &lease }, &operation, &children,
			   err) < 0)
		return -1;

	e2b_await(call, operation.id, err); /* each child has its own outcome */
	json_t *results = json_array();
	for (size_t i = 0; i < json_array_size(children); i++) {
		json_t *view =
			child_view(call, json_string_value(json_array_get(children, i)), err);
		json_array_append_new(
			results,
			view ? json_pack("{so}", "sandbox", view)
			     : json_pack("{s{si so}}", "error", "code", error_status(err),
					 "message",
					 json_text(error_message_for(err, call->request_id))));
	}
	return e2b_reply(call, 201, results);
}
