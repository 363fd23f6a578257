/* Routes for change tracking. */
#include <inttypes.h>

#include "api/native/files/file_call.h"
#include "api/native/files/file_views.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "control/common/limits.h"
#include "control/sessions/file_changes.h"

struct enabling {
	const char *user;
	bool is_enabled;
	struct tracking_request tracking;
	struct tracking_status status;
};

// clang-format off
static const struct schema enable_schema = { TYPE_OBJECT, FIELDS(
	{ "enabled", SCHEMA(TYPE_BOOLEAN, .is_always_true = true),
	  "Must be true if it is given.", .preset = "true", INTO(enabling, is_enabled) },
	{ "roots", &tracked_roots_schema,
	  "The folders to track. The default is the user's home.", INTO(enabling, tracking.roots) },
	{ "include_globs", &tracked_globs_schema,
	  "Tracks only paths that match one of these globs.", INTO(enabling, tracking.includes) },
	{ "exclude_globs", &tracked_globs_schema,
	  "Ignores paths that match one of these globs.", INTO(enabling, tracking.excludes) },
	{ "use_default_excludes", BOOLEAN,
	  "Whether to ignore `.git`, `node_modules`, `__pycache__`, `.venv` and `.cache`.",
	  .preset = "true", INTO(enabling, tracking.default_excludes) },
	USER_FIELD(enabling),
) };

static const struct schema enabled_schema = { TYPE_VIEW, FIELDS(
	{ "monitoring_enabled", BOOLEAN, "Whether changes are being tracked." },
	{ "observed_since", TIME, "When tracking began.", NULLABLE },
) };
// clang-format on

static void enabling_clear(struct enabling *enabling)
{
	tracking_request_clear(&enabling->tracking);
}

static int track(struct file_link *link, void *context, struct error *err)
{
	struct enabling *enabling = context;
	return changes_track(link, &enabling->tracking, &enabling->status, err);
}

static int enable_changes(struct request *request, struct error *err)
{
	scoped(enabling) enabling = { 0 };
	if (request_read_body(request, &enabling, err) < 0)
		return -1;
	if (!enabling.is_enabled)
		return error_field(err, "enabled", "to stop tracking, use files:changes_disable");
	if (file_call_change(request, enabling.user, RUNS_AGAIN, track, &enabling, err) < 0)
		return -1;
	return reply_json(request, 200,
			  json_pack("{sb so}", "monitoring_enabled", true, "observed_since",
				    json_time_or_null(enabling.status.started_ms)));
}

struct disabling {
	const char *user;
};

static const struct schema disable_schema = { TYPE_OBJECT, FIELDS(USER_FIELD(disabling), ) };

static int untrack(struct file_link *link, void *unused, struct error *err)
{
	return changes_untrack(link, err);
}

static int disable_changes(struct request *request, struct error *err)
{
	struct disabling body = { 0 };
	if (request_read_body(request, &body, err) < 0 ||
	    file_call_change(request, body.user, RUNS_AGAIN, untrack, NULL, err) < 0)
		return -1;
	return reply_ok(request);
}

struct list_body {
	const char *user, *cursor;
	int64_t window_seconds, since_ms;
};

// clang-format off
static const struct schema list_schema = { TYPE_OBJECT, FIELDS(
	{ "window_seconds", RANGE(0, UINT32_MAX),
	  "Lists only changes of the last so many seconds.", INTO(list_body, window_seconds) },
	{ "since", TIME, "Lists only changes from this time on.", INTO(list_body, since_ms) },
	{ "cursor", STRING,
	  "Lists only changes after the reply that had this `cursor`.", INTO(list_body, cursor) },
	USER_FIELD(list_body),
) };

static const struct schema changes_schema = { TYPE_VIEW, FIELDS(
	{ "files", ARRAY_OF(VIEW(
		PATH_VIEW_FIELDS("path", "The file's path, relative to `root`."),
		PATH_VIEW_FIELDS("root", "The tracked folder that holds the file."),
		{ "last_modified_at", TIME, "When it last changed.", NULLABLE },
		{ "kinds", ARRAY_OF(&change_kind_schema), "What has happened to it." },
	  )), "The files that have changed, the oldest change first." },
	{ "observed_since", TIME, "When tracking began.", NULLABLE },
	{ "retained_since", TIME, "The time from which the record is complete.", NULLABLE },
	{ "cursor", STRING, "The `cursor` with which to get later changes.", NULLABLE },
	{ "monitoring_enabled", BOOLEAN, "Whether changes are being tracked." },
	{ "overflowed", BOOLEAN, "Whether some of the changes that were asked for are missing." },
) };
// clang-format on

static void add_change(void *files, const struct file_change *change)
{
	json_t *view = json_object();
	json_set_path(view, "path", change->path);
	json_set_path(view, "root", change->root);
	json_object_set_new(view, "last_modified_at", json_time_or_null(change->time_ms));
	json_object_set_new(view, "kinds", change_kinds_view(change->kinds));
	json_array_append_new(files, view);
}

static int read_bound(const struct list_body *body, struct changes_query *query, struct error *err)
{
	bool has_window = body->window_seconds != UNSET, has_since = body->since_ms != UNSET;
	if (has_window + has_since + (body->cursor != NULL) > 1)
		return error_set(err, ERR_INVALID,
				 "give at most one of window_seconds, since and cursor");
	if (body->cursor && !text_to_u64(body->cursor, &query->cursor))
		return error_field(err, "cursor", "cursor is not one that this route gave");
	int64_t since_ms = has_window ? wall_ms() - SECONDS(body->window_seconds) : body->since_ms;
	query->since_ms = greater(since_ms, 0);
	return 0;
}

static int list_changes(struct request *request, struct error *err)
{
	scoped(file_link) link = { 0 };
	json_auto_t *files = json_array();
	struct changes_query query = { .visit = add_change, .context = files };
	struct tracking_status status;
	struct list_body body = { .window_seconds = UNSET, .since_ms = UNSET };
	if (request_read_body(request, &body, err) < 0 || read_bound(&body, &query, err) < 0 ||
	    file_call_open(request, body.user, &link, err) < 0 ||
	    changes_list(&link, &query, &status, err) < 0)
		return -1;
	// clang-format off
	return reply_json(request, 200, json_pack("{sO so so so? sb sb}",
		"files", files,
		"observed_since", json_time_or_null(status.started_ms),
		"retained_since", json_time_or_null(status.retained_ms),
		"cursor", status.started_ms ? json_sprintf("%" PRIu64, status.cursor) : NULL,
		"monitoring_enabled", status.started_ms != 0,
		"overflowed", status.overflowed));
	// clang-format on
}

// clang-format off
static const struct route routes[] = {
	{ "POST", FILES ":changes_enable", KEY, enable_changes, .served_at = AT_SANDBOX,
	  DOC("enableChanges", "Start tracking changes to files, and forget any earlier record"),
	  HEADERS(IDEMPOTENCY_KEY), OPTIONAL_BODY(&enable_schema),
	  REPLY(200, "Tracking has begun.", &enabled_schema) },
	{ "POST", FILES ":changes_disable", KEY, disable_changes, .served_at = AT_SANDBOX,
	  DOC("disableChanges", "Stop tracking changes to files"),
	  HEADERS(IDEMPOTENCY_KEY), OPTIONAL_BODY(&disable_schema),
	  REPLY(200, "Tracking has ended.", &ok_schema) },
	{ "POST", FILES ":modified", KEY, list_changes, .served_at = AT_SANDBOX,
	  DOC("listChanges", "List the tracked changes"),
	  .details = "Give at most one of `window_seconds`, `since` and `cursor`.",
	  OPTIONAL_BODY(&list_schema), REPLY(200, "The changes.", &changes_schema) },
};
// clang-format on

const struct route_table tracking_routes = { "Files", routes, COUNT(routes) };
