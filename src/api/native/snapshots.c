/* Routes for snapshots, forks and rollbacks. */
#include "control/sandboxes/snapshots.h"
#include "control/sandboxes/forks.h"

#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "base/duration.h"

// clang-format off
static json_t *snapshot_view(const void *row)
{
	const struct snapshot *snapshot = row;
	bool ready = snapshot->state == SNAPSHOT_READY;
	return json_pack("{ss ss ss ss so ss? so? so? so ss so so so}",
		"id", snapshot->id,
		"sandbox_id", snapshot->sandbox_id,
		"snapshot_type", snapshot->has_memory ? "full" : "disk",
		"state", snapshot_state_names[snapshot->state],
		"label", json_text_or_null(snapshot->label),
		"retention_tier", snapshot->tier == TIER_MANUAL ? NULL : snapshot_tier_names[snapshot->tier],
		"size_bytes", ready ? json_integer(snapshot->size_bytes) : NULL,
		"paused_ms", ready ? json_integer(snapshot->paused_ms) : NULL,
		"resources", resources_view(&snapshot->size),
		"template", snapshot->template,
		"template_digest", json_sprintf("sha256:%s", snapshot->template_digest.hex),
		"failure_reason", json_text_or_null(snapshot->failure),
		"created_at", json_time_or_null(snapshot->created_at));
}
// clang-format on

static int read_type(const json_t *body, bool *with_memory, struct error *err)
{
	const char *type = NULL;
	if (member_text(body, "snapshot_type", &type, err) < 0)
		return -1;
	if (type && !text_among(type, STRINGS("full", "disk")))
		return error_set(err, ERR_WRONG_SHAPE, "snapshot_type must be full or disk");
	*with_memory = type ? text_equal(type, "full") : *with_memory;
	return 0;
}

int create_snapshot(struct request *request, struct error *err)
{
	struct snapshot_request wish = { (enum snapshot_tier)request->argument,
					 .with_memory = true };
	struct operation operation = { 0 };
	bool is_ephemeral = false;
	if (wish.tier == TIER_MANUAL &&
	    (request_read_json(request, err) < 0 ||
	     member_text(request->body, "name", &wish.label, err) < 0 ||
	     member_text(request->body, "label", &wish.label, err) < 0 ||
	     member_bool(request->body, "ephemeral", &is_ephemeral, err) < 0 ||
	     read_type(request->body, &wish.with_memory, err) < 0))
		return -1;
	wish.tier = is_ephemeral ? TIER_EPHEMERAL : wish.tier;
	if (snapshots_take(request->services->sandboxes, &request->caller, &request->idempotency,
			   request->params[0], &wish, &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

int fork_sandbox(struct request *request, struct error *err)
{
	struct fork_request fork = { .count = 1 };
	struct operation operation = { 0 };
	json_auto_t *children = NULL;
	if (request_read_json(request, err) < 0 ||
	    member_int(request->body, "count", &fork.count, err) < 0 ||
	    member_of_type(request->body, "metadata", JSON_OBJECT, &fork.metadata, err) < 0 ||
	    sandboxes_fork(request->services->sandboxes, &request->caller, &request->idempotency,
			   request->params[0], &fork, &operation, &children, err) < 0)
		return -1;
	return reply_accepted(request, &operation, children, err);
}

int roll_back(struct request *request, struct error *err)
{
	const char *name = "";
	bool restart = false;
	struct operation operation = { 0 };
	if (request_read_json(request, err) < 0 ||
	    member_required(request->body, "snapshot_name", err) < 0 ||
	    member_text(request->body, "snapshot_name", &name, err) < 0 ||
	    member_bool(request->body, "auto_restart", &restart, err) < 0 ||
	    snapshots_roll_back(request->services->sandboxes, &request->caller,
				&request->idempotency, request->params[0], name, restart,
				&operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

int schedule_snapshots(struct request *request, struct error *err)
{
	struct snapshot_schedule schedule = { .keep = 24 };
	struct operation operation = { 0 };
	const char *interval = "1h";
	bool enable = request->argument == VERB_ENABLE_SNAPSHOTS;
	if (enable && (request_read_json(request, err) < 0 ||
		       member_text(request->body, "interval", &interval, err) < 0 ||
		       member_int(request->body, "keep", &schedule.keep, err) < 0 ||
		       read_type(request->body, &schedule.with_memory, err) < 0))
		return -1;
	if (!duration_parse(interval, &schedule.interval_ms))
		return error_field(err, "interval",
				   "interval must be a duration, such as 30m or 2h");
	if (snapshots_schedule(request->services->sandboxes, &request->caller,
			       &request->idempotency, request->params[0], enable ? &schedule : NULL,
			       &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

static const char *sandbox_in_path(const struct request *request)
{
	return request->argument == OF_ONE_SANDBOX ? request->params[0] : "";
}

static const char *snapshot_in_path(const struct request *request)
{
	return request->params[request->argument == OF_ONE_SANDBOX];
}

int get_snapshot(struct request *request, struct error *err)
{
	scoped(snapshot) snapshot = { 0 };
	if (snapshots_get(request->services->sandboxes, &request->caller, sandbox_in_path(request),
			  snapshot_in_path(request), &snapshot, err) < 0)
		return -1;
	return reply_json(request, 200, snapshot_view(&snapshot));
}

int delete_snapshot(struct request *request, struct error *err)
{
	if (snapshots_delete(request->services->sandboxes, &request->caller,
			     sandbox_in_path(request), snapshot_in_path(request), err) < 0)
		return -1;
	return reply_no_content(request);
}

int list_snapshots(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(records) found = { 0 };
	if (request_read_page(request, "snapshots", sandbox_in_path(request), &pager, err) < 0 ||
	    snapshots_list(request->services->sandboxes, &request->caller, sandbox_in_path(request),
			   &pager.page, &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, snapshot_view);
}
