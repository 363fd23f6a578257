/* Routes that create, show and change one sandbox. */
#include "api/native/route.h"
#include "api/native/sandboxes/operations.h"
#include "api/native/sandboxes/sandbox_view.h"
#include "api/native/schemas.h"
#include "api/relay/relay.h"
#include "control/common/limits.h"
#include "control/sandboxes/idle/idle_policy.h"
#include "control/sandboxes/settings.h"
#include "policy/schemas.h"

struct create_body {
	struct sandbox_request sandbox;
	const char *runtime, *idle_timeout, *idle_action;
	bool records;
	int64_t record_budget_mib;
};

// clang-format off
static const struct schema create_schema = { TYPE_OBJECT, "CreateSandbox",
	"The settings of a new sandbox.", FIELDS(
	{ "template", STRING,
	  "The template to start from, as NAME, NAME:TAG or NAME@sha256:HEX.", CHECK_TYPE_ONLY,
	  .preset = "seed", INTO(create_body, sandbox.template) },
	{ "snapshot", STRING,
	  "The id or label of a snapshot to start from, in place of `template` and `resources`.",
	  INTO(create_body, sandbox.snapshot) },
	{ "name", &sandbox_name_schema,
	  "A name for the sandbox.", INTO(create_body, sandbox.name) },
	{ "env", &env_schema,
	  "Environment variables for every command.", INTO(create_body, sandbox.env) },
	{ "workdir", &guest_path_schema,
	  "Where commands start, in place of the template's working directory.",
	  INTO(create_body, sandbox.workdir) },
	{ "metadata", &metadata_schema,
	  "Your own labels, by which lists can be filtered.", INTO(create_body, sandbox.metadata) },
	{ "resources", &resources_schema,
	  "Its size. What is left out comes from the template.",
	  INTO(create_body, sandbox.resources) },
	{ "network_policy", &network_policy_schema,
	  "What it may connect to. By default the template's policy applies.", CHECK_TYPE_ONLY,
	  INTO(create_body, sandbox.network_policy) },
	{ "project", &scope_name_schema,
	  "The project that it belongs to.", INTO(create_body, sandbox.scope.project) },
	{ "user", &scope_name_schema,
	  "The user that it belongs to.", INTO(create_body, sandbox.scope.user) },
	{ "idle_timeout", DURATION,
	  "How long it may go unused, in whole seconds, such as `30s` or `2h`.",
	  CHECK_TYPE_ONLY, INTO(create_body, idle_timeout) },
	{ "idle_action", CHOICE("suspend", "delete"),
	  "What happens when `idle_timeout` ends. By default the sandbox is suspended.",
	  CHECK_TYPE_ONLY, INTO(create_body, idle_action) },
	{ "auto_lifecycle", &idle_policy_schema,
	  "A whole idle policy, in place of `idle_timeout` and `idle_action`.",
	  CHECK_TYPE_ONLY, INTO(create_body, sandbox.idle_policy) },
	{ "runtime", CHOICE("fc", "firecracker"),
	  "Stands for the server's VMM, whichever that is.", CHECK_TYPE_ONLY,
	  INTO(create_body, runtime) },
	{ "volume_mounts", &mounts_schema,
	  "The volumes that it has from the start. A snapshot brings none along.",
	  INTO(create_body, sandbox.volume_mounts) },
	{ "record", BOOLEAN,
	  "Records it, so that it can be rewound, forked at a step, compared and replayed.",
	  INTO(create_body, records) },
	{ "record_budget_mib", RANGE(RECORD_MIB_MIN, RECORD_MIB_MAX),
	  "With `record`, the room for its checkpoints, which is 8192 by default. Its traffic and its "
	  "input each get an eighth as much.", INTO(create_body, record_budget_mib) },
) };
// clang-format on

/* Firecracker's name stands for whichever VMM the node has, so that SPACE clients run anywhere. */
static int check_runtime(const char *runtime, struct error *err)
{
	if (!runtime || text_among(runtime, STRINGS("fc", "firecracker")))
		return 0;
	if (text_among(runtime, STRINGS("cloud-hypervisor", "ch", "gvisor", "gv")))
		return error_field(err, "runtime", "this server does not have the runtime %s",
				   runtime);
	return error_set(err, ERR_WRONG_SHAPE, "runtime must be fc or firecracker");
}

/* Leaves `policy` NULL if the body has no timeout. */
static int policy_of_timeout(const struct create_body *body, json_t **policy, struct error *err)
{
	if (!body->idle_timeout && !body->idle_action)
		return 0;
	if (body->sandbox.idle_policy)
		return error_field(err, "auto_lifecycle",
				   "give auto_lifecycle or idle_timeout, not both");
	*policy = idle_policy_of_timeout(body->idle_timeout, body->idle_action, err);
	return *policy ? 0 : -1;
}

static int create_sandbox(struct request *request, struct error *err)
{
	struct create_body body = { .sandbox.resources = { UNSET, UNSET, UNSET } };
	json_auto_t *timeout_policy = NULL;
	if (request_read_body(request, &body, err) < 0 ||
	    policy_of_timeout(&body, &timeout_policy, err) < 0 ||
	    check_runtime(body.runtime, err) < 0)
		return -1;
	if (timeout_policy)
		body.sandbox.idle_policy = timeout_policy;
	if (body.record_budget_mib && !body.records)
		return error_field(err, "record_budget_mib", "record_budget_mib goes with record");
	if (body.records)
		body.sandbox.record_mib = body.record_budget_mib ?: RECORD_MIB_USUAL;

	struct relay *relay = request->services->relay;
	enum relayed relayed = relay->ops->create(relay, request->call, &request->caller,
						  &body.sandbox, request->body, err);
	if (relayed != SERVE_HERE)
		return relayed == RELAYED ? 0 : -1;
	struct operation operation = { 0 };
	if (sandboxes_create(request->services->sandboxes, &request->caller, &request->idempotency,
			     &body.sandbox, &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

static int change_sandbox(struct request *request, struct error *err)
{
	struct operation operation = { 0 };
	if (sandboxes_change(request->services->sandboxes, &request->caller, &request->idempotency,
			     request->params[0], (enum verb)request->route->argument, &operation,
			     err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

struct update_body {
	json_t *metadata;
	struct policy_change {
		const char *mode;
		json_t *policy;
	} network, idle;
	struct resize_request resize;
};

// clang-format off
#define POLICY_CHANGE(schema) STRICT_OBJECT(                                         \
	{ "mode", CHOICE("set", "inherit_template_default"),                         \
	  "Whether to set `policy`, or to go back to the default.", REQUIRED,        \
	  INTO(policy_change, mode) },                                               \
	{ "policy", schema, "The new policy, which goes with the mode `set` alone.", \
	  CHECK_TYPE_ONLY, INTO(policy_change, policy) }, )

static const struct schema update_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "metadata", &metadata_schema,
	  "Replaces all of the metadata.", INTO(update_body, metadata) },
	{ "network_policy", POLICY_CHANGE(&network_policy_schema),
	  "Replaces the network policy.", INTO(update_body, network) },
	{ "auto_lifecycle", POLICY_CHANGE(&idle_policy_schema),
	  "Replaces the idle policy.", INTO(update_body, idle) },
	{ "resources", &resources_schema,
	  "A new size. The disk grows as soon as the sandbox runs, and cannot shrink. On "
	  "Firecracker the memory grows then too. Other changes wait for its next start. What is "
	  "left out stays as it is.",
	  INTO(update_body, resize.size) },
	{ "restart", BOOLEAN,
	  "Whether to stop the sandbox and start it, so that it has its new size at once. That "
	  "ends its processes. The reply's operation is then the start.",
	  INTO(update_body, resize.restart) },
) };
// clang-format on

static int check_change(const char *name, const struct policy_change *change, struct error *err)
{
	if (text_equal(change->mode, "set") == (change->policy != NULL))
		return 0;
	return error_set(err, ERR_WRONG_SHAPE,
			 "%s has the mode set and a policy, or the mode inherit_template_default",
			 name);
}

static bool restores_default(const struct policy_change *change)
{
	return change->mode && !change->policy;
}

static int update_sandbox(struct request *request, struct error *err)
{
	struct update_body body = { .resize.size = { UNSET, UNSET, UNSET } };
	if (request_read_body(request, &body, err) < 0 ||
	    check_change("network_policy", &body.network, err) < 0 ||
	    check_change("auto_lifecycle", &body.idle, err) < 0)
		return -1;
	json_auto_t *default_idle_policy =
		restores_default(&body.idle) ? idle_policy_default() : NULL;
	struct sandbox_update update = {
		.metadata = body.metadata,
		.network_policy = body.network.policy,
		.inherit_policy = restores_default(&body.network),
		.idle_policy = default_idle_policy ? default_idle_policy : body.idle.policy,
		.resize = resize_is_empty(&body.resize) ? NULL : &body.resize,
		.policy_tag = h1_get(request->head, "If-Match"),
	};
	struct operation operation = { 0 };
	if (sandboxes_update(request->services->sandboxes, &request->caller, &request->idempotency,
			     request->params[0], &update, &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

struct timeout_body {
	const char *timeout;
};

// clang-format off
static const struct schema timeout_schema = { TYPE_OBJECT, FIELDS(
	{ "timeout", DURATION,
	  "How long the sandbox may go unused, in whole seconds, such as `30s` or `2h`.",
	  REQUIRED | CHECK_TYPE_ONLY, INTO(timeout_body, timeout) },
) };

static const struct schema timeout_reply_schema = { TYPE_VIEW, FIELDS(
	{ "sandbox_id", &sandbox_id_schema, "The sandbox's id." },
	{ "idle_timeout", STRING, "The timeout that is in force.", NULLABLE },
	{ "expires_at", TIME, "When the timeout will delete the sandbox, if it does.", NULLABLE },
) };
// clang-format on

static int set_timeout(struct request *request, struct error *err)
{
	const char *id = request->params[0];
	struct timeout_body body = { 0 };
	struct operation queued = { 0 }, operation = { 0 };
	scoped(sandbox) sandbox = { 0 };
	if (request_read_body(request, &body, err) < 0 ||
	    sandboxes_set_timeout(request->services->sandboxes, &request->caller,
				  &request->idempotency, id, body.timeout, &queued, err) < 0 ||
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

static int get_sandbox(struct request *request, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(request->services->sandboxes, &request->caller, request->params[0],
			  &sandbox, err) < 0)
		return -1;
	return reply_json(request, 200, sandbox_view(request->services, &sandbox));
}

// clang-format off
static const struct route routes[] = {
	{ "POST", "/v1/sandboxes", KEY, create_sandbox,
	  DOC("createSandbox", "Create a sandbox"),
	  OPTIONAL_BODY(&create_schema), STARTS_OPERATION },
	{ "GET", SANDBOX, KEY, get_sandbox,
	  DOC("getSandbox", "Get a sandbox"),
	  REPLY(200, "The sandbox.", &sandbox_schema) },
	{ "PATCH", SANDBOX, KEY, update_sandbox,
	  DOC("updateSandbox", "Change a sandbox's metadata, policies or size"),
	  .details = "The operation succeeds once the new policies are enforced.",
	  HEADERS(IDEMPOTENCY_KEY, PREFER_WAIT,
		  { "If-Match", STRING,
		    "Refuses the change unless the network policy has this ETag." }),
	  BODY(&update_schema), REPLY_ACCEPTED },
	{ "DELETE", SANDBOX, KEY, change_sandbox, VERB_DELETE,
	  DOC("deleteSandbox", "Delete a sandbox"), STARTS_OPERATION },
	{ "POST", SANDBOX ":pause", KEY, change_sandbox, VERB_PAUSE,
	  DOC("pauseSandbox", "Freeze a running sandbox in memory"), STARTS_OPERATION },
	{ "POST", SANDBOX ":resume", KEY, change_sandbox, VERB_RESUME,
	  DOC("resumeSandbox", "Let a paused sandbox run on"), STARTS_OPERATION },
	{ "POST", SANDBOX ":suspend", KEY, change_sandbox, VERB_SUSPEND,
	  DOC("suspendSandbox", "Save a sandbox's memory to disk and free it"), STARTS_OPERATION },
	{ "POST", SANDBOX ":restore", KEY, change_sandbox, VERB_RESTORE,
	  DOC("restoreSandbox", "Let a suspended sandbox run on"), STARTS_OPERATION },
	{ "POST", SANDBOX ":wake", KEY, change_sandbox, VERB_WAKE,
	  DOC("wakeSandbox", "Resume or restore a sandbox, whichever applies"), STARTS_OPERATION },
	{ "POST", SANDBOX ":stop", KEY, change_sandbox, VERB_STOP,
	  DOC("stopSandbox", "Flush a sandbox's disk and drop its memory"), STARTS_OPERATION },
	{ "POST", SANDBOX ":kill", KEY, change_sandbox, VERB_KILL,
	  DOC("killSandbox", "Drop a sandbox's memory without flushing its disk"),
	    STARTS_OPERATION },
	{ "POST", SANDBOX ":start", KEY, change_sandbox, VERB_START,
	  DOC("startSandbox", "Boot a stopped or failed sandbox from its disk"), STARTS_OPERATION },
	{ "POST", SANDBOX ":set_timeout", KEY, set_timeout,
	  DOC("setTimeout", "Set a sandbox's idle timeout, and restart its clock"),
	  HEADERS(IDEMPOTENCY_KEY), BODY(&timeout_schema),
	  REPLY(200, "The new timeout.", &timeout_reply_schema) },
};
// clang-format on

const struct route_table sandbox_routes = { "Sandboxes", routes, COUNT(routes) };
