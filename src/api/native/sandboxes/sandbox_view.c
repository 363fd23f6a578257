#include "api/native/sandboxes/sandbox_view.h"

#include <inttypes.h>

#include "api/native/schemas.h"
#include "control/common/limits.h"
#include "control/sandboxes/idle/idle_policy.h"
#include "schema/tables.h"

// clang-format off
const struct schema sandbox_schema = { TYPE_VIEW, "Sandbox",
	"A microVM with its disk and its settings.", FIELDS(
	{ "id", &sandbox_id_schema, "The sandbox's id." },
	{ "name", STRING, "The name that it was given, if any.", NULLABLE },
	{ "project", STRING, "The project that it belongs to, if any.", NULLABLE },
	{ "user", STRING, "The user that it belongs to, if any.", NULLABLE },
	{ "state", &sandbox_state_schema, "Its current state." },
	{ "state_reason", VIEW(
		{ "code", STRING, "The reason, for programs." },
		{ "message", STRING, "The reason, for people.", NULLABLE },
	  ), "Why it failed, or why the server paused or stopped it.", NULLABLE },
	{ "failure_code", CHOICE("runtime_failure"), "Set while its state is `failed`.", NULLABLE },
	{ "conditions", ARRAY_OF(VIEW(
		{ "condition_type", CHOICE("ready", "network_ready"),
		  "What the condition is about." },
		{ "status", CHOICE("true", "false", "unknown"), "Whether it holds." },
		{ "reason", STRING, "The sandbox's state." },
		{ "message", STRING, "That state as a sentence." },
	  )), "Its readiness, which follows from its state." },
	{ "template", STRING, "The template that it was made from." },
	{ "template_digest", MATCHING("^sha256:[0-9a-f]{64}$"),
	  "The hash of that template's variant." },
	{ "resources", &resources_schema, "The size that was asked for." },
	{ "resolved_resources", &resources_schema,
	  "The size that it has, with defaults filled in." },
	{ "pending_resources", &resources_schema,
	  "The size that it will have after its next start, if that differs.", NULLABLE },
	{ "vmm", CHOICE("firecracker", "qemu"), "The VMM that runs it.", NULLABLE },
	{ "accelerator", CHOICE("kvm", "tcg"),
	  "`kvm` for hardware virtualisation, or `tcg` for emulation.", NULLABLE },
	{ "workdir", STRING, "Where commands start, if not where the template says.", NULLABLE },
	{ "record", BOOLEAN, "Whether it is recorded." },
	{ "record_budget_mib", INTEGER, "The room for its checkpoints, if it is recorded.", NULLABLE },
	{ "replay_of", STRING, "The sandbox whose recording answers its requests, if any.", NULLABLE },
	{ "metadata", &metadata_schema, "Your own labels." },
	{ "volume_mounts", ARRAY_OF(VIEW(
		{ "volume_id", UUID, "The volume's id." },
		{ "name", STRING, "The volume's name." },
		{ "mount", STRING, "Its path in the sandbox." },
		{ "permissions", CHOICE("read_write", "read_only"), "What the sandbox may do." },
	  )), "Its volumes, in the order of their paths." },
	{ "created_at", TIME, "When it was created." },
	{ "updated_at", TIME, "When it last changed." },
	{ "parent_id", STRING, "The sandbox that it was forked from, if any.", NULLABLE },
	{ "ancestors", ARRAY_OF(VIEW(
		{ "id", &sandbox_id_schema, "The ancestor's id." },
		{ "name", STRING, "The ancestor's name, if it had one.", NULLABLE },
		{ "created_at", TIME, "When the ancestor was created." },
	  ), LIMITS(0, 16)),
	  "The ancestors of a fork, its parent first. They stay here after they are deleted." },
	{ "auto_lifecycle", &idle_policy_schema, "Its idle policy." },
	{ "expires_at", TIME, "When a timeout will delete it, unless it is used first.", NULLABLE },
	{ "idle_timeout", STRING, "Its timeout, if the idle policy is a plain timeout.", NULLABLE },
	{ "idle_action", CHOICE("suspend", "delete"),
	  "What happens when that timeout ends.", NULLABLE },
	{ "node_id", STRING, "The node that holds it. On one machine this is `local`.", NULLABLE },
) };
// clang-format on

// clang-format off
json_t *resources_view(const struct resources *resources)
{
	return json_pack("{so so so}",
		"vcpu", json_int_or_null(resources->vcpu),
		"memory_mib", json_int_or_null(resources->memory_mib),
		"disk_mib", json_int_or_null(resources->disk_mib));
}

static json_t *pending_view(const struct sandbox *sandbox)
{
	struct resources next = resources_after_start(sandbox);
	return resources_agree(&next, &sandbox->resolved) ? json_null() : resources_view(&next);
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

static json_t *mounts_view(const struct sandbox *sandbox)
{
	json_t *views = json_deep_copy(sandbox->volume_mounts) ?: json_array();
	for (size_t i = 0; i < json_array_size(views); i++)
		json_object_del(json_array_get(views, i), "is_shared");
	return views;
}

json_t *timeout_view(const struct idle_timeout *idle)
{
	return idle->after_ms ? json_sprintf("%" PRId64 "s", (idle->after_ms + 999) / 1000) : json_null();
}

json_t *sandbox_view(const struct services *services, const struct sandbox *sandbox)
{
	struct idle_timeout idle = sandboxes_timeout(services->sandboxes, sandbox);
	const char *state = sandbox_state_names[sandbox->state];
	bool running = sandbox->state == SANDBOX_RUNNING;
	bool placed = running || sandbox->state == SANDBOX_PAUSED;
	return json_pack("{ss ss? so so ss so ss? s[oo] ss so so so so so so ss? sb so ss? sO so so so so sO sO so so ss? so}",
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
		"pending_resources", pending_view(sandbox),
		"vmm", json_text_or_null(sandbox->vmm),
		"accelerator", json_text_or_null(sandbox->accelerator),
		"workdir", sandbox->workdir,
		"record", sandbox->record_mib != 0,
		"record_budget_mib", json_int_or_null(sandbox->record_mib),
		"replay_of", json_get_text(sandbox->replay, "source"),
		"metadata", sandbox->metadata,
		"volume_mounts", mounts_view(sandbox),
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
