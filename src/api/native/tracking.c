/* Routes for change tracking. */
#include <inttypes.h>

#include "api/native/file_call.h"
#include "api/native/file_views.h"
#include "api/native/handlers.h"
#include "control/common/limits.h"
#include "control/sessions/file_changes.h"

struct enabling {
	const struct tracking_request *wish;
	struct tracking_status status;
};

static int track(struct file_link *link, void *context, struct error *err)
{
	struct enabling *enabling = context;
	return changes_track(link, enabling->wish, &enabling->status, err);
}

int enable_changes(struct request *request, struct error *err)
{
	scoped(tracking_request) wish = { .default_excludes = true };
	struct enabling enabling = { &wish };
	bool enabled = true;
	if (request_read_json(request, err) < 0 ||
	    member_bool(request->body, "enabled", &enabled, err) < 0 ||
	    member_texts(request->body, "roots", &wish.roots, err) < 0 ||
	    member_texts(request->body, "include_globs", &wish.includes, err) < 0 ||
	    member_texts(request->body, "exclude_globs", &wish.excludes, err) < 0 ||
	    member_bool(request->body, "use_default_excludes", &wish.default_excludes, err) < 0)
		return -1;
	if (!enabled)
		return error_field(err, "enabled", "to stop tracking, use files:changes_disable");
	if (file_call_change(request, RUNS_AGAIN, track, &enabling, err) < 0)
		return -1;
	return reply_json(request, 200,
			  json_pack("{sb so}", "monitoring_enabled", true, "observed_since",
				    json_time_or_null(enabling.status.started_ms)));
}

static int untrack(struct file_link *link, void *unused, struct error *err)
{
	return changes_untrack(link, err);
}

int disable_changes(struct request *request, struct error *err)
{
	if (request_read_json(request, err) < 0 ||
	    file_call_change(request, RUNS_AGAIN, untrack, NULL, err) < 0)
		return -1;
	return reply_ok(request);
}

static void add_change(void *files, const struct file_change *change)
{
	json_t *view = json_object();
	json_set_path(view, "path", change->path);
	json_set_path(view, "root", change->root);
	json_object_set_new(view, "last_modified_at", json_time_or_null(change->time_ms));
	json_object_set_new(view, "kinds", change_kinds_view(change->kinds));
	json_array_append_new(files, view);
}

static int read_bound(const json_t *body, struct changes_query *query, struct error *err)
{
	const char *since = NULL, *cursor = NULL;
	int64_t window = INT64_MIN;
	if (member_int(body, "window_seconds", &window, err) < 0 ||
	    member_text(body, "since", &since, err) < 0 ||
	    member_text(body, "cursor", &cursor, err) < 0)
		return -1;
	if ((window != INT64_MIN) + (since != NULL) + (cursor != NULL) > 1)
		return error_set(err, ERR_INVALID,
				 "give at most one of window_seconds, since and cursor");
	if (since && !timestamp_parse(since, &query->since_ms))
		return error_field(err, "since", "since must be an RFC 3339 time");
	if (cursor && !text_to_u64(cursor, &query->cursor))
		return error_field(err, "cursor", "cursor is not one that this route gave");
	if (window != INT64_MIN && check_range("window_seconds", window, 0, UINT32_MAX, err) < 0)
		return -1;
	query->since_ms = window == INT64_MIN ? query->since_ms : wall_ms() - SECONDS(window);
	query->since_ms = greater(query->since_ms, 0);
	return 0;
}

int list_changes(struct request *request, struct error *err)
{
	scoped(file_link) link = { 0 };
	json_auto_t *files = json_array();
	struct changes_query query = { .visit = add_change, .context = files };
	struct tracking_status status;
	if (request_read_json(request, err) < 0 || read_bound(request->body, &query, err) < 0 ||
	    file_call_open_for_body(request, &link, err) < 0 ||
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
