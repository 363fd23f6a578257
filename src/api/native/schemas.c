#include "api/native/schemas.h"

#include <stdlib.h>

#include "control/common/limits.h"
#include "schema/tables.h"

// clang-format off
const struct schema sandbox_id_schema = { TYPE_TEXT, "SandboxId", "The id of a sandbox.",
	.pattern = ID_PATTERN("sbx_") };
const struct schema operation_id_schema = { TYPE_TEXT, "OperationId", "The id of an operation.",
	.pattern = ID_PATTERN("op_") };
const struct schema session_id_schema = { TYPE_TEXT, "SessionId", "The id of a session.",
	.pattern = ID_PATTERN("(proc|term|watch|port|proto)_") };
const struct schema sandbox_state_schema = { TYPE_TEXT, "SandboxState",
	"Where a sandbox is in its lifecycle.", .choices = sandbox_state_names };

const struct schema scope_name_schema = { TYPE_TEXT, "ScopeName",
	"The name of a project or a user.", LIMITS(1, 128), .charset = "A-Za-z0-9._@+-" };
const struct schema scope_view_schema = { TYPE_VIEW, "Scope",
	"The part of an organisation that something belongs to.", FIELDS(
	{ "project", STRING, "The project, if there is one.", NULLABLE },
	{ "user", STRING, "The user, if there is one.", NULLABLE },
) };

const struct schema ok_schema = { TYPE_VIEW, "Ok", "A reply that reports only success.", FIELDS(
	{ "ok", SCHEMA(TYPE_BOOLEAN, .is_always_true = true), "Always true." },
) };

const struct schema error_schema = { TYPE_VIEW, "Error",
	"An error of any route outside /v1/sessions.", FIELDS(
	{ "code", CHOICE("invalid_request", "unauthorized", "forbidden", "not_found", "conflict",
	  "idempotency_conflict", "failed_precondition", "rate_limited", "capacity_unavailable",
	  "service_unavailable", "upstream_error", "internal"),
	  "The kind of error, for programs." },
	{ "message", STRING, "What went wrong, for people." },
	{ "request_id", STRING, "The id under which the server's log has this request." },
	{ "retryable", BOOLEAN, "Whether the same request may succeed later." },
	{ "details", ARRAY_OF(VIEW(
		{ "key", STRING, "The fact's name, such as `field`." },
		{ "value", STRING, "The fact's value." },
	  )), "Further facts about the error." },
) };

const struct schema details_schema = { TYPE_MAP, "Details",
	"Further facts about an error, by name.", .items = STRING };

const struct schema stream_error_schema = { TYPE_VIEW, "StreamError",
	"An error of a route under /v1/sessions.", FIELDS(
	{ "error", VIEW(
		{ "code", CHOICE("invalid_request", "unauthorized", "forbidden", "not_found",
		  "conflict", "rate_limited", "not_ready", "service_unavailable",
		  "failed_precondition", "upstream_error", "internal"),
		  "The kind of error, for programs." },
		{ "message", STRING, "What went wrong, for people." },
		{ "request_id", STRING, "The id under which the server's log has this request." },
		{ "retryable", BOOLEAN, "Whether the same request may succeed later." },
		{ "details", &details_schema, "Further facts about the error.", OPTIONAL },
	  ), "The error." },
) };

/* A variable part of a path is named after the segment before it. */
static const struct {
	const char *after;
	struct schema_field field;
} path_parameters[] = {
	{ "/api-keys/", { "key_id", STRING, "The API key's id." } },
	{ "/approvals/", { "approval_id", STRING, "The question's id." } },
	{ "/builds/", { "job_id", STRING, "The build's id." } },
	{ "/credential-references/", { "secret_id", STRING, "The secret's id." } },
	{ "/history/", { "step", RANGE(1, INT32_MAX), "The step's number." } },
	{ "/nodes/", { "node_id", STRING, "The node's id." } },
	{ "/operations/", { "operation_id", &operation_id_schema, "The operation's id." } },
	{ "/orgs/", { "org", STRING, "The organisation's id or slug." } },
	{ "/ports/", { "port", &port_schema, "The port in the guest." } },
	{ "/processes/", { "process_id", LENGTH(0, 128), "The process's id." } },
	{ "/proxy/", { "path", STRING,
	  "The path in the guest's server, which may hold slashes." } },
	{ "/sandboxes/", { "sandbox_id", &sandbox_id_schema, "The sandbox's id." } },
	{ "/secrets/", { "secret_id", STRING, "The secret's id." } },
	{ "/sessions/", { "session_id", &session_id_schema, "The session's id." } },
	{ "/snapshots/", { "snapshot_id", STRING, "The snapshot's id or label." } },
	{ "/tags/", { "tag", STRING, "The tag's name." } },
	{ "/templates/", { "template", STRING,
	  "The template's name or, except for a build or a new tag, its id. A name means the "
	  "nearest template that the key may use." } },
	{ "/variants/", { "digest", STRING,
	  "The first 12 to 64 hex digits of the variant's hash." } },
	{ "/volumes/", { "volume_id", STRING, "The volume's id or name." } },
	{ "/warm-pools/", { "pool_id", STRING, "The pool's id." } },
	{ "/webhooks/", { "webhook_id", STRING, "The webhook's id." } },
};
// clang-format on

const struct schema_field *path_parameter_after(const char *beginning)
{
	size_t length = strlen(beginning);
	FOREACH(parameter, path_parameters) {
		size_t ending = strlen(parameter->after);
		if (length >= ending && text_equal(beginning + length - ending, parameter->after))
			return &parameter->field;
	}
	abort(); /* a new route needs a row above; the tests fetch the document first of all */
}
