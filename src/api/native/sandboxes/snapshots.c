/* Routes for snapshots, forks and rollbacks. */
#include "control/sandboxes/snapshots.h"
#include "control/sandboxes/forks.h"

#include "api/native/history/step_view.h"
#include "api/native/paging.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/sandboxes/operations.h"
#include "api/native/sandboxes/sandbox_view.h"
#include "api/native/sandboxes/snapshot_space.h"
#include "api/native/schemas.h"
#include "control/common/limits.h"
#include "policy/schemas.h"

// clang-format off
#define SNAPSHOT_TYPE CHOICE("full", "disk")

static const struct schema snapshot_schema = { TYPE_VIEW, "Snapshot", "A saved copy of a sandbox.",
	FIELDS(
	{ "id", STRING, "The snapshot's id." },
	{ "sandbox_id", &sandbox_id_schema, "The sandbox that it was taken of." },
	{ "snapshot_type", SNAPSHOT_TYPE,
	  "`full` has the memory and the disk, and `disk` only the disk." },
	{ "state", CHOICE_AMONG(snapshot_state_names), "Whether it can be used yet." },
	{ "label", STRING, "The label that it was given, if any.", NULLABLE },
	{ "retention_tier", CHOICE("periodic", "ephemeral", "checkpoint"),
	  "The rule by which the server deletes it. If null, it stays until you delete it.",
	  NULLABLE },
	{ "size_bytes", INTEGER,
	  "The space that it takes, once it is ready. That includes what it shares.", NULLABLE },
	{ "exclusive_bytes", INTEGER,
	  "The disk space that deleting it would free. Only a list with `measure` has this. It is "
	  "null if the snapshot is not ready, or could not be measured within 10 seconds.",
	  OPTIONAL | NULLABLE },
	{ "paused_ms", INTEGER,
	  "How long the sandbox was paused for it, once it is ready.", NULLABLE },
	{ "resources", &resources_schema, "The sandbox's size." },
	{ "template", STRING, "The sandbox's template." },
	{ "template_digest", STRING, "The hash of that template's variant." },
	{ "failure_reason", STRING, "Why it failed, if it did.", NULLABLE },
	{ "created_at", TIME, "When it was asked for." },
) };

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
		"retention_tier",
		  snapshot->tier == TIER_MANUAL ? NULL : snapshot_tier_names[snapshot->tier],
		"size_bytes", ready ? json_integer(snapshot->size_bytes) : NULL,
		"paused_ms", ready ? json_integer(snapshot->paused_ms) : NULL,
		"resources", resources_view(&snapshot->size),
		"template", snapshot->template,
		"template_digest", json_sprintf("sha256:%s", snapshot->template_digest.hex),
		"failure_reason", json_text_or_null(snapshot->failure),
		"created_at", json_time_or_null(snapshot->created_at));
}
// clang-format on

struct snapshot_body {
	const char *label, *name, *type;
	bool is_ephemeral;
};

// clang-format off
static const struct schema create_schema = { TYPE_OBJECT, FIELDS(
	{ "label", &snapshot_label_schema,
	  "A name that can be used in place of the snapshot's id.", INTO(snapshot_body, label) },
	{ "name", STRING, "The same as `label`.", INTO(snapshot_body, name) },
	{ "ephemeral", BOOLEAN,
	  "Deletes the snapshot with its sandbox, which keeps the newest 16 of this kind.",
	  INTO(snapshot_body, is_ephemeral) },
	{ "snapshot_type", SNAPSHOT_TYPE,
	  "`full` saves the memory and the disk, and `disk` only the disk.", .preset = "full",
	  INTO(snapshot_body, type) },
) };
// clang-format on

static int take_snapshot(struct request *request, const struct snapshot_request *snapshot,
			 struct error *err)
{
	struct operation operation = { 0 };
	if (snapshots_take(request->services->sandboxes, &request->caller, &request->idempotency,
			   request->params[0], snapshot, &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

static int create_snapshot(struct request *request, struct error *err)
{
	struct snapshot_body body = { 0 };
	if (request_read_body(request, &body, err) < 0)
		return -1;
	struct snapshot_request snapshot = {
		.tier = body.is_ephemeral ? TIER_EPHEMERAL : TIER_MANUAL,
		.label = body.label ? body.label : body.name,
		.with_memory = text_equal(body.type, "full"),
	};
	return take_snapshot(request, &snapshot, err);
}

static int create_checkpoint(struct request *request, struct error *err)
{
	struct snapshot_request snapshot = { TIER_CHECKPOINT, .with_memory = true };
	return take_snapshot(request, &snapshot, err);
}

// clang-format off
static const struct schema fork_schema = { TYPE_OBJECT, FIELDS(
	{ "count", &fork_count_schema,
	  "How many children to make.", .preset = "1", INTO(fork_request, count) },
	{ "metadata", &metadata_schema,
	  "The children's metadata, in place of their parent's.", INTO(fork_request, metadata) },
	{ "at", &step_number_schema,
	  "The step of a recorded sandbox to branch from, in place of the present.",
	  INTO(fork_request, at_step) },
	{ "read_only_network", &read_only_schema,
	  "Becomes `read_only` in the children's network policy.", INTO(fork_request, read_only) },
) };
// clang-format on

static int fork_sandbox(struct request *request, struct error *err)
{
	struct fork_request fork = { 0 };
	struct operation operation = { 0 };
	json_auto_t *children = NULL;
	if (request_read_body(request, &fork, err) < 0 ||
	    sandboxes_fork(request->services->sandboxes, &request->caller, &request->idempotency,
			   request->params[0], &fork, &operation, &children, err) < 0)
		return -1;
	return reply_accepted(request, &operation, children, err);
}

struct rollback_body {
	const char *snapshot;
	bool restarts;
};

// clang-format off
static const struct schema rollback_schema = { TYPE_OBJECT, FIELDS(
	{ "snapshot_name", STRING,
	  "The snapshot's id or label.", REQUIRED, INTO(rollback_body, snapshot) },
	{ "auto_restart", BOOLEAN,
	  "If true, the sandbox runs afterwards in every case.", INTO(rollback_body, restarts) },
) };
// clang-format on

static int roll_back(struct request *request, struct error *err)
{
	struct rollback_body body = { 0 };
	struct operation operation = { 0 };
	if (request_read_body(request, &body, err) < 0 ||
	    snapshots_roll_back(request->services->sandboxes, &request->caller,
				&request->idempotency, request->params[0], body.snapshot,
				body.restarts, &operation, err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

struct schedule_body {
	struct snapshot_schedule schedule;
	const char *type;
};

// clang-format off
static const struct schema schedule_schema = { TYPE_OBJECT, FIELDS(
	{ "interval", DURATION,
	  "The time between snapshots, which is at least `1s`.", .preset = "1h",
	  INTO(schedule_body, schedule.interval_ms) },
	{ "keep", &snapshots_kept_schema,
	  "How many of the newest periodic snapshots are kept.", .preset = "24",
	  INTO(schedule_body, schedule.keep) },
	{ "snapshot_type", SNAPSHOT_TYPE,
	  "`full` saves the memory and the disk, and `disk` only the disk.", .preset = "disk",
	  INTO(schedule_body, type) },
) };
// clang-format on

static int set_schedule(struct request *request, const struct snapshot_schedule *schedule,
			struct error *err)
{
	struct operation operation = { 0 };
	if (snapshots_schedule(request->services->sandboxes, &request->caller,
			       &request->idempotency, request->params[0], schedule, &operation,
			       err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

static int enable_snapshots(struct request *request, struct error *err)
{
	struct schedule_body body = { 0 };
	if (request_read_body(request, &body, err) < 0)
		return -1;
	body.schedule.with_memory = text_equal(body.type, "full");
	return set_schedule(request, &body.schedule, err);
}

static int disable_snapshots(struct request *request, struct error *err)
{
	return set_schedule(request, NULL, err);
}

enum { OF_ANY_SANDBOX, OF_ONE_SANDBOX };

static const char *sandbox_in_path(const struct request *request)
{
	return request->route->argument == OF_ONE_SANDBOX ? request->params[0] : "";
}

static int get_snapshot(struct request *request, struct error *err)
{
	scoped(snapshot) snapshot = { 0 };
	if (snapshots_get(request->services->sandboxes, &request->caller, sandbox_in_path(request),
			  request_last_param(request), &snapshot, err) < 0)
		return -1;
	return reply_json(request, 200, snapshot_view(&snapshot));
}

static int delete_snapshot(struct request *request, struct error *err)
{
	if (snapshots_delete(request->services->sandboxes, &request->caller,
			     sandbox_in_path(request), request_last_param(request), err) < 0)
		return -1;
	return reply_no_content(request);
}

struct list_query {
	bool measures;
};

// clang-format off
static const struct schema list_query_schema = { TYPE_OBJECT, FIELDS(
	{ "measure", BOOLEAN,
	  "Adds `exclusive_bytes` to each snapshot, which makes the call slower.",
	  INTO(list_query, measures) },
) };
// clang-format on

static int reply_measured_page(struct request *request, struct pager *pager,
			       const struct records *found, struct error *err)
{
	json_auto_t *bytes_by_id = snapshots_exclusive_bytes(request, found, err);
	if (!bytes_by_id)
		return -1;
	const struct snapshot *snapshots = found->items;
	for (size_t i = 0; i < found->count; i++) {
		json_t *view = snapshot_view(&snapshots[i]);
		json_t *bytes = json_object_get(bytes_by_id, snapshots[i].id);
		json_object_set(view, "exclusive_bytes", bytes ? bytes : json_null());
		if (!pager_add(pager, snapshots[i].id, view))
			break;
	}
	return reply_page(request, pager);
}

static int list_snapshots(struct request *request, struct error *err)
{
	struct list_query query = { 0 };
	if (request_read_query(request, &query, err) < 0)
		return -1;
	scoped(pager) pager = { 0 };
	if (request_read_page(request, "snapshots", sandbox_in_path(request), &pager, err) < 0)
		return -1;
	scoped(records) found = { 0 };
	if (snapshots_list(request->services->sandboxes, &request->caller, sandbox_in_path(request),
			   &pager.page, &found, err) < 0)
		return -1;
	if (query.measures)
		return reply_measured_page(request, &pager, &found, err);
	return reply_page_of_records(request, &pager, &found, snapshot_view);
}

// clang-format off
static const struct route routes[] = {
	{ "POST", SANDBOX ":fork", KEY, fork_sandbox, .served_at = AT_SANDBOX,
	  DOC("forkSandbox", "Make running copies of a sandbox, with its memory"),
	  OPTIONAL_BODY(&fork_schema), STARTS_OPERATION },
	{ "POST", SANDBOX ":rollback", KEY, roll_back,
	  DOC("rollBackSandbox", "Put a sandbox back as it was in a snapshot"),
	  BODY(&rollback_schema), STARTS_OPERATION },
	{ "POST", SANDBOX ":checkpoint", KEY, create_checkpoint,
	  DOC("checkpointSandbox", "Replace a sandbox's checkpoint, its one unlisted snapshot"),
	  STARTS_OPERATION },
	{ "POST", SANDBOX ":enable_snapshots", KEY, enable_snapshots,
	  DOC("enableSnapshots", "Take snapshots of a sandbox periodically"),
	  OPTIONAL_BODY(&schedule_schema), STARTS_OPERATION },
	{ "POST", SANDBOX ":disable_snapshots", KEY, disable_snapshots,
	  DOC("disableSnapshots", "Stop taking periodic snapshots"), STARTS_OPERATION },
	{ "POST", SANDBOX "/snapshots", KEY, create_snapshot,
	  DOC("createSnapshot", "Take a snapshot"),
	  OPTIONAL_BODY(&create_schema), STARTS_OPERATION },
	{ "GET", SANDBOX "/snapshots", KEY, list_snapshots, OF_ONE_SANDBOX,
	  DOC("listSandboxSnapshots", "List a sandbox's snapshots, the newest first"),
	  .query = &list_query_schema, REPLY_PAGE(&snapshot_schema) },
	{ "GET", SANDBOX "/snapshots/{}", KEY, get_snapshot, OF_ONE_SANDBOX,
	  DOC("getSandboxSnapshot", "Get one of a sandbox's snapshots"),
	  REPLY(200, "The snapshot.", &snapshot_schema) },
	{ "DELETE", SANDBOX "/snapshots/{}", KEY, delete_snapshot, OF_ONE_SANDBOX,
	  DOC("deleteSandboxSnapshot", "Delete one of a sandbox's snapshots"),
	  REPLY(204, "The snapshot is deleted.") },
	{ "GET", "/v1/snapshots", KEY, list_snapshots, OF_ANY_SANDBOX,
	  DOC("listSnapshots", "List the snapshots of all sandboxes, the newest first"),
	  .query = &list_query_schema, REPLY_PAGE(&snapshot_schema) },
	{ "GET", "/v1/snapshots/{}", KEY, get_snapshot, OF_ANY_SANDBOX,
	  DOC("getSnapshot", "Get a snapshot"),
	  REPLY(200, "The snapshot.", &snapshot_schema) },
	{ "DELETE", "/v1/snapshots/{}", KEY, delete_snapshot, OF_ANY_SANDBOX,
	  DOC("deleteSnapshot", "Delete a snapshot"),
	  REPLY(204, "The snapshot is deleted.") },
};
// clang-format on

const struct route_table snapshot_routes = { "Snapshots and forks", routes, COUNT(routes) };
