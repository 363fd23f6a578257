/* The tools that show a sandbox's steps, go back to one, and compare two. */
#include <inttypes.h>

#include "client/step_text.h"
#include "mcp/clip.h"
#include "mcp/tools.h"

#define STEPS_LISTED 50
#define DESCRIPTION_MAX 200
#define CHANGES_LISTED 200
#define DIFF_TIMEOUT_MS (15 * 60 * 1000)

static json_t *step_summary(const json_t *step)
{
	scoped(buffer) what = { 0 };
	scoped(buffer) result = { 0 };
	step_describe(step, &what);
	step_describe_result(step, &result);
	struct bytes shown = bytes_of(what.at, lesser(what.len, DESCRIPTION_MAX));
	return json_pack("{sI ss* so ss sb}", "step", (json_int_t)json_get_int(step, "step"),
			 "kind", json_get_text(step, "kind"), "what", legible_text(shown), "result",
			 buffer_text(&result), "checkpoint", json_get_bool(step, "checkpoint"));
}

int tool_history(struct tool_call *call, struct error *err)
{
	if (tool_open_sandbox(call, err) < 0)
		return -1;
	const json_t *after = json_object_get(call->arguments, "after");
	struct path query = path_of("/history?limit=%d&order=%s&after=%" PRId64, STEPS_LISTED,
				    after ? "asc" : "desc", json_get_int(call->arguments, "after"));
	json_auto_t *page = NULL;
	if (client_get(call->session->client, tool_route(call, query.text).text, &page, err) < 0)
		return -1;
	const json_t *steps = json_object_get(page, "data");
	json_t *summaries = json_array();
	for (size_t i = 0; i < json_array_size(steps); i++)
		json_array_insert_new(summaries, after ? i : 0,
				      step_summary(json_array_get(steps, i)));
	json_object_set_new(call->result, "steps", summaries);
	return 0;
}

int tool_rewind(struct tool_call *call, struct error *err)
{
	if (tool_open_sandbox(call, err) < 0)
		return -1;
	json_auto_t *body = json_pack("{sO}", "step", json_object_get(call->arguments, "step"));
	json_auto_t *accepted = tool_operate(call, "POST", ":rewind", body, err);
	if (!accepted)
		return -1;
	json_object_update_new(call->result, json_pack("{sO*}", "undo_step",
						       json_object_get(accepted, "undo_step")));
	return 0;
}

static json_t *changes_text(const json_t *diff)
{
	const json_t *changes = json_object_get(diff, "changes");
	size_t count = json_array_size(changes);
	scoped(buffer) text = { 0 };
	for (size_t i = 0; i < lesser(count, CHANGES_LISTED); i++) {
		const json_t *file = json_array_get(changes, i);
		buffer_printf(&text, "%s %s\n", json_get_text(file, "change") ?: "?",
			      json_get_text(file, "path") ?: "?");
	}
	if (count > CHANGES_LISTED)
		buffer_add_text(&text, "[more files have changed; give a path]\n");
	return legible_text(buffer_bytes(&text));
}

static json_t *patch_text(const json_t *diff)
{
	scoped(clip) clip = { 0 };
	clip_add(&clip, bytes_of_text(json_get_text(diff, "patch") ?: ""));
	if (json_get_bool(diff, "patch_is_cut"))
		clip_add(&clip, bytes_of_text("[the patch lacks some files; give a path]\n"));
	return clip_text(&clip);
}

int tool_diff(struct tool_call *call, struct error *err)
{
	if (tool_open_sandbox(call, err) < 0)
		return -1;
	json_auto_t *body =
		json_pack("{sO sO* s[O*] sb}", "from", json_object_get(call->arguments, "from"),
			  "to", json_object_get(call->arguments, "to"), "paths",
			  json_object_get(call->arguments, "path"), "patch", true);
	struct path route = tool_route(call, ":diff");
	const struct client_request request = { "POST", route.text, body,
						.timeout = DIFF_TIMEOUT_MS };
	json_auto_t *diff = NULL;
	if (client_call(call->session->client, &request, &diff, err) < 0)
		return -1;
	json_object_set_new(call->result, "changes", changes_text(diff));
	json_object_set_new(call->result, "patch", patch_text(diff));
	return 0;
}
