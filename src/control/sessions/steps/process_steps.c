#include "control/sessions/steps/process_steps.h"

#include "base/alloc.h"
#include "control/history/history.h"

#define ARGUMENT_OVERHEAD 3 /* its quotes and its comma, so that empty ones count too */

static json_t *masked_text(const char *text, size_t most, const struct masks *masks)
{
	scoped(buffer) copy = { 0 };
	size_t length = strlen(text);
	bool is_cut = length > most;
	if (is_cut)
		length = utf8_whole_length((const uint8_t *)text, most);
	buffer_add(&copy, bytes_of(text, length));
	masks_apply(masks, &copy, is_cut ? CUT_AT_END : CUT_NOWHERE);
	return json_text(buffer_text(&copy));
}

static void describe_arguments(const json_t *argv, const struct masks *masks, json_t *details)
{
	json_t *kept = json_array();
	json_object_set_new(details, "command", kept);
	size_t room = ARGUMENT_BYTES_KEPT;
	for (size_t i = 0; i < json_array_size(argv); i++) {
		const char *argument = json_string_value(json_array_get(argv, i));
		json_array_append_new(kept, masked_text(argument, room, masks));
		size_t size = strlen(argument) + ARGUMENT_OVERHEAD;
		if (size > room) {
			json_object_set_new(details, "is_cut", json_true());
			return;
		}
		room -= size;
	}
}

struct step process_step_new(const struct session *session, const char *user, const char *cwd,
			     const struct masks *masks)
{
	json_t *details =
		json_pack("{so so so}", "user", json_text(user && *user ? user : "root"), "cwd",
			  json_text_or_null(cwd), "variables", json_keys_of(session->env));
	describe_arguments(session->argv, masks, details);
	if (session->columns)
		json_object_update_new(details,
				       json_pack("{sI sI}", "columns", (json_int_t)session->columns,
						 "rows", (json_int_t)session->rows));
	enum step_kind kind = session->columns ? STEP_TERMINAL : STEP_COMMAND;
	struct step step =
		step_new(session->sandbox_id, kind, STEP_RUNNING, session->key_id, details);
	text_copy(step.process_id, session->id);
	return step;
}

enum step_outcome process_outcome(const struct process_status *status)
{
	if (status->outcome == OUTCOME_TIMED_OUT)
		return STEP_TIMED_OUT;
	return status->outcome == OUTCOME_SIGNALED ? STEP_SIGNALED : STEP_EXITED;
}

json_t *process_end_as_json(const struct step *step)
{
	json_t *exit_code = step_has_exit_code(step) ? json_integer(step->exit_code) : NULL;
	return json_pack("{ss ss so*}", "process_id", step->process_id, "outcome",
			 step_outcome_names[step->outcome], "exit_code", exit_code);
}

// clang-format off
json_t *process_as_recorded(const struct session *session, const struct process_spec *spec)
{
	return json_pack("{sO sO ss* ss* sI sb sI sI}",
		"argv", session->argv,
		"env", session->env,
		"cwd", session->cwd,
		"user", session->user,
		"timeout_ms", (json_int_t)session->timeout_ms,
		"reads_input", spec->keep_stdin_open,
		"columns", (json_int_t)session->columns,
		"rows", (json_int_t)session->rows);
}
// clang-format on

void process_from_recorded(const json_t *recorded, struct session *session)
{
	session->argv = json_incref(json_object_get(recorded, "argv"));
	session->env = json_deep_copy(json_object_get(recorded, "env"));
	session->cwd = xstrdup(json_get_text(recorded, "cwd"));
	session->user = xstrdup(json_get_text(recorded, "user"));
	session->timeout_ms = json_get_int(recorded, "timeout_ms");
	session->interactive = json_get_bool(recorded, "reads_input");
	session->columns = json_get_int(recorded, "columns");
	session->rows = json_get_int(recorded, "rows");
	session->kind = session->columns ? SESSION_TERMINAL : SESSION_PROCESS;
}
