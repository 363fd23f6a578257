/* Routes that use a recording: rewinds, diffs and replays. */
#include <sys/stat.h>

#include "api/native/history/step_view.h"
#include "api/native/route.h"
#include "api/native/sandboxes/operations.h"
#include "api/native/schemas.h"
#include "control/sandboxes/recording/rewind.h"

static const char *const change_names[] = {
	[FILE_WAS_ADDED] = "added",
	[FILE_WAS_MODIFIED] = "modified",
	[FILE_WAS_DELETED] = "deleted",
	NULL,
};

// clang-format off
static const struct schema rewind_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "step", &step_number_schema,
	  "The step to go back to. The sandbox is then as that step left it.", REQUIRED,
	  INTO(rewind_request, step) },
	{ "discard", BOOLEAN,
	  "Takes no checkpoint of the present first, so the rewind is faster and cannot be undone.",
	  INTO(rewind_request, discards) },
) };

static const struct schema diff_request_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "from", &step_number_schema, "The earlier step.", REQUIRED, INTO(diff_request, from_step) },
	{ "to", &step_number_schema,
	  "The later step. By default it is the present.", INTO(diff_request, to_step) },
	{ "paths", ARRAY_OF(LENGTH(1, 2048), LIMITS(0, 256)),
	  "Compares only these files and folders. A relative one starts at the working directory.",
	  INTO(diff_request, paths) },
	{ "patch", BOOLEAN, "Adds `patch` to the reply.", INTO(diff_request, wants_patch) },
) };

static const struct schema diff_schema = { TYPE_VIEW, "Diff",
	"The files that differ between two steps.", FIELDS(
	{ "changes", ARRAY_OF(VIEW(
		{ "path", STRING, "The file's whole path." },
		{ "change", CHOICE_AMONG(change_names), "What has happened to it." },
		{ "type", CHOICE("file", "directory", "symlink", "other"), "What it is, or was." },
		{ "old_size", INTEGER, "Its size at the earlier step.", NULLABLE },
		{ "new_size", INTEGER, "Its size at the later step.", NULLABLE },
	  )), "The files, in the order of their paths." },
	{ "is_cut", BOOLEAN, "Whether there are more than the 10,000 that are listed." },
	{ "patch", STRING, "A unified diff of the text files outside `.git`.", OPTIONAL },
	{ "patch_is_cut", BOOLEAN,
	  "Whether the patch lacks files because they are too many or too large.", OPTIONAL },
) };

static const struct schema replay_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "from", &step_number_schema,
	  "The step to start at. What came after it is repeated. By default it is the first.",
	  INTO(replay_request, from_step) },
	{ "live", BOOLEAN,
	  "From the first request that was not recorded, uses the network and the secrets.",
	  INTO(replay_request, is_live) },
) };
// clang-format on

static int rewind_sandbox(struct request *request, struct error *err)
{
	struct rewind_request rewind = { 0 };
	if (request_read_body(request, &rewind, err) < 0)
		return -1;
	struct operation operation = { 0 };
	int64_t undo_step = 0;
	if (sandboxes_rewind(request->services->sandboxes, &request->caller, &request->idempotency,
			     request->params[0], &rewind, &operation, &undo_step, err) < 0)
		return -1;
	json_auto_t *more =
		undo_step ? json_pack("{sI}", "undo_step", (json_int_t)undo_step) : NULL;
	return reply_accepted_with(request, &operation, more, err);
}

static const char *type_of(uint32_t mode)
{
	if (S_ISREG(mode))
		return "file";
	if (S_ISDIR(mode))
		return "directory";
	return S_ISLNK(mode) ? "symlink" : "other";
}

// clang-format off
static json_t *change_view(const struct file_difference *file)
{
	return json_pack("{so ss ss so so}",
		"path", json_text(file->path),
		"change", change_names[file->kind],
		"type", type_of(file->new_mode ?: file->old_mode),
		"old_size", file->old_mode ? json_integer(file->old_size) : json_null(),
		"new_size", file->new_mode ? json_integer(file->new_size) : json_null());
}
// clang-format on

static int diff_sandbox(struct request *request, struct error *err)
{
	scoped(diff_request) asked = { 0 };
	if (request_read_body(request, &asked, err) < 0)
		return -1;
	http_call_interrupt_on_hangup(request->call);
	scoped(diff) diff = { 0 };
	if (differ_compare(request->services->differ, &request->caller, request->params[0], &asked,
			   &diff, err) < 0)
		return -1;
	json_t *changes = json_array();
	for (size_t i = 0; i < diff.files.count; i++)
		json_array_append_new(changes, change_view(&diff.files.items[i]));
	json_t *view = json_pack("{so sb}", "changes", changes, "is_cut", diff.files.is_cut);
	if (asked.wants_patch)
		json_object_update_new(view, json_pack("{so sb}", "patch",
						       json_text(buffer_text(&diff.patch)),
						       "patch_is_cut", diff.patch_is_cut));
	return reply_json(request, 200, view);
}

static int replay_sandbox(struct request *request, struct error *err)
{
	struct replay_request replay = { 0 };
	if (request_read_body(request, &replay, err) < 0)
		return -1;
	struct operation operation = { 0 };
	json_auto_t *children = NULL;
	if (replays_start(request->services->replays, &request->caller, &request->idempotency,
			  request->params[0], &replay, &operation, &children, err) < 0)
		return -1;
	return reply_accepted(request, &operation, children, err);
}

static int get_replay(struct request *request, struct error *err)
{
	scoped(step) report = { 0 };
	if (replays_get_report(request->services->replays, &request->caller, request->params[0],
			       &report, err) < 0)
		return -1;
	return reply_json(request, 200, step_view(&report, &(struct step_page){ 0 }));
}

// clang-format off
static const struct route routes[] = {
	{ "POST", SANDBOX ":rewind", KEY, rewind_sandbox, .served_at = AT_SANDBOX,
	  DOC("rewindSandbox", "Put a recorded sandbox back to a step, with its processes"),
	  BODY(&rewind_schema), STARTS_OPERATION },
	{ "POST", SANDBOX ":diff", KEY, diff_sandbox, .served_at = AT_SANDBOX,
	  DOC("diffSandbox", "List the files that differ between two steps of a recorded sandbox"),
	  BODY(&diff_request_schema), REPLY(200, "The differences.", &diff_schema) },
	{ "POST", SANDBOX ":replay", KEY, replay_sandbox, .served_at = AT_SANDBOX,
	  DOC("replaySandbox", "Run a recorded sandbox's steps again, in a new sandbox"),
	  .details = "`sandbox_ids` has the new sandbox. The operation ends when that runs, and the "
		     "replay goes on after it.",
	  OPTIONAL_BODY(&replay_schema), STARTS_OPERATION },
	{ "GET", SANDBOX "/replay", KEY, get_replay,
	  DOC("getReplay", "Get the report of a sandbox that is a replay"),
	  REPLY(200, "The report, which is a step of the kind `replay`.", &step_schema) },
};
// clang-format on

const struct route_table recording_routes = { "History and recording", routes, COUNT(routes) };
