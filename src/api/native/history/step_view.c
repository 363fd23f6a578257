#include "api/native/history/step_view.h"

#include "api/native/schemas.h"
#include "control/common/limits.h"
#include "control/replay/report.h"
#include "control/sandboxes/idle/idle_policy.h"
#include "policy/schemas.h"
#include "schema/tables.h"
#include "store/tables/history/checkpoints.h"

// clang-format off
const struct schema step_number_schema = { TYPE_INTEGER, LIMITS(1, INT32_MAX) };

static const struct schema egress_schema = { TYPE_VIEW, FIELDS(
	{ "kind", STRING, "As in an audit record." },
	{ "decision", CHOICE("allow", "deny"), "Whether the gateway allowed it." },
	{ "host", STRING, "The destination's name or address.", NULLABLE },
	{ "port", INTEGER, "The destination's port.", NULLABLE },
	{ "method", STRING, "The HTTP method, or the record type of a DNS lookup.", NULLABLE },
	{ "path", STRING, "The path of an HTTP request.", NULLABLE },
	{ "secret_name", STRING, "The secret that was concerned.", NULLABLE },
	{ "count", INTEGER, "How many events this counts." },
) };

const struct schema step_schema = { TYPE_VIEW, "Step",
	"One thing that was done in a sandbox, or to it. The optional fields depend on its kind.", FIELDS(
	{ "step", INTEGER, "Its number, which counts from 1 in the order that steps began." },
	{ "time", TIME, "When it began." },
	{ "ended_at", TIME, "When it ended.", NULLABLE },
	{ "kind", CHOICE_AMONG(step_kind_names), "What kind of step it is." },
	{ "key_id", STRING, "The API key that asked for it, unless the server or the guest did.",
	  NULLABLE },
	{ "outcome", CHOICE_AMONG(step_outcome_names), "How it ended, or that it still runs." },
	{ "error", STRING, "What went wrong.", OPTIONAL },
	{ "checkpoint", BOOLEAN, "Whether it has a checkpoint, to rewind to, fork at or diff from." },
	{ "egress", ARRAY_OF(&egress_schema),
	  "Its first 20 audit records, but for lookups that were allowed." },
	{ "has_more_egress", BOOLEAN, "Whether `GET /v1/audit` with `step` has more of those." },
	{ "is_cut", BOOLEAN, "Says that some of its fields were too long to keep whole.", OPTIONAL },

	{ "command", ARRAY_OF(STRING), "The program and its arguments.", OPTIONAL },
	{ "process_id", STRING, "The process's id.", OPTIONAL },
	{ "user", STRING, "The user in the guest.", OPTIONAL },
	{ "cwd", STRING, "The working directory, unless it is the user's home.", OPTIONAL | NULLABLE },
	{ "variables", ARRAY_OF(STRING), "The names of the variables that were set.", OPTIONAL },
	{ "exit_code", INTEGER,
	  "The process's own code, 128 plus the signal's number, or 124 after a timeout.",
	  OPTIONAL | NULLABLE },
	{ "output_bytes", INTEGER, "How much output was read, whether or not it is kept.", OPTIONAL },
	{ "columns", INTEGER, "A terminal's first width.", OPTIONAL },
	{ "rows", INTEGER, "A terminal's first height.", OPTIONAL },
	{ "is_resumed", BOOLEAN,
	  "Says that the process came along with a fork, a rollback or a rewind.", OPTIONAL },

	{ "action", STRING, "What was done, such as `write`, `suspend` or `approve`.", OPTIONAL },
	{ "path", STRING, "The path of a file, a mount or a request.", OPTIONAL },
	{ "new_path", STRING, "Where a file was renamed to.", OPTIONAL },
	{ "size", INTEGER, "The bytes that were sent for a file or an archive.", OPTIONAL },

	{ "operation_id", &operation_id_schema, "The operation that made the change.", OPTIONAL },
	{ "state", &sandbox_state_schema, "The state in which that left the sandbox.", OPTIONAL },
	{ "reason_code", STRING, "Why it has a state that nobody asked for.", OPTIONAL },
	{ "reason", STRING, "The same, for people.", OPTIONAL },
	{ "template", STRING, "The template of a new sandbox.", OPTIONAL },
	{ "parent_id", STRING, "The parent of a new fork.", OPTIONAL },
	{ "network_policy", &network_policy_schema, "The network policy from then on.", OPTIONAL },
	{ "auto_lifecycle", &idle_policy_schema, "The idle policy that was set.", OPTIONAL },
	{ "metadata", &metadata_schema, "The metadata that was set.", OPTIONAL },
	{ "resources", MAP_OF(INTEGER), "The size that was asked for.", OPTIONAL },
	{ "snapshot_id", STRING, "The snapshot that was taken or rolled back to.", OPTIONAL },
	{ "sandbox_ids", ARRAY_OF(&sandbox_id_schema), "The children of a fork.", OPTIONAL },
	{ "at_step", INTEGER, "The step that a fork was made at.", OPTIONAL },

	{ "approval_id", STRING, "The question to a person.", OPTIONAL },
	{ "host", STRING, "The host that it is about.", OPTIONAL },
	{ "port", INTEGER, "The port that it is about.", OPTIONAL },
	{ "method", STRING, "The method of the request that it is about.", OPTIONAL },

	{ "cause", CHOICE("waits_for_reply", "waits_for_input", "before_rewind", "requested"),
	  "Why a checkpoint was taken.", OPTIONAL },
	{ "to_step", INTEGER, "The step that a rewind went to, or that a replay has reached.",
	  OPTIONAL },
	{ "undo_step", INTEGER, "The step to rewind to, to undo a rewind.", OPTIONAL },

	{ "source_id", &sandbox_id_schema, "The sandbox that a replay repeats.", OPTIONAL },
	{ "from_step", INTEGER, "The step of that sandbox at which the replay began.", OPTIONAL },
	{ "live", BOOLEAN, "Whether the replay may go live.", OPTIONAL },
	{ "result", CHOICE("same", "differed", "diverged"),
	  "How the replay compares so far. It has diverged if any difference has `diverges`.", OPTIONAL },
	{ "differences", ARRAY_OF(VIEW(
		{ "step", INTEGER, "The recorded step, if that is known.", NULLABLE },
		{ "kind", CHOICE_AMONG(difference_names), "What differs." },
		{ "diverges", BOOLEAN,
		  "Whether a command or a write ended otherwise, or a request was refused." },
		{ "message", STRING, "The difference, for people." },
	  )), "What the replay has found, in order.", OPTIONAL },
	{ "unrecorded", ARRAY_OF(VIEW(
		{ "step", INTEGER, "The recorded step, if that is known.", NULLABLE },
		{ "what", STRING, "What could not be recorded, for people." },
	  )), "What the replay cannot repeat.", OPTIONAL },
) };

static json_t *egress_view(const struct audit_record *record)
{
	return json_pack("{ss ss so so so so so sI}",
		"kind", record->kind,
		"decision", record->decision,
		"host", json_text_or_null(record->host),
		"port", json_int_or_null(record->port),
		"method", json_text_or_null(record->method),
		"path", json_text_or_null(record->path),
		"secret_name", json_text_or_null(record->secret_name),
		"count", (json_int_t)record->events);
}

static json_t *process_view(const struct step *step)
{
	return json_pack("{ss so sI}",
		"process_id", step->process_id,
		"exit_code", step_has_exit_code(step) ? json_integer(step->exit_code) : json_null(),
		"output_bytes", (json_int_t)step->output_bytes);
}
// clang-format on

static void add_egress(const struct step *step, const struct records *egress, json_t *view)
{
	const struct audit_record *records = egress->items;
	json_t *own = json_array();
	size_t count = 0;
	for (size_t i = 0; i < egress->count; i++)
		if (records[i].who.step == step->number && ++count <= EGRESS_PER_STEP)
			json_array_append_new(own, egress_view(&records[i]));
	json_object_set_new(view, "egress", own);
	json_object_set_new(view, "has_more_egress", json_boolean(count > EGRESS_PER_STEP));
}

json_t *step_view(const struct step *step, const struct step_page *page)
{
	// clang-format off
	json_t *view = json_pack("{sI so so ss so ss so* sb}",
		"step", (json_int_t)step->number,
		"time", json_time_or_null(step->created_at),
		"ended_at", json_time_or_null(step->ended_at),
		"kind", step_kind_names[step->kind],
		"key_id", json_text_or_null(step->key_id),
		"outcome", step_outcome_names[step->outcome],
		"error", step->failure[0] ? json_text(step->failure) : NULL,
		"checkpoint", checkpoint_among(&page->checkpoints, step->snapshot_id) != NULL);
	// clang-format on
	json_object_update(view, step->details);
	if (step_has_process(step))
		json_object_update_new(view, process_view(step));
	if (step->kind == STEP_FILE)
		json_object_set_new(view, "size", json_integer(step->output_bytes));
	add_egress(step, &page->egress, view);
	return view;
}
