#include "control/sandboxes/snapshots.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "control/sandboxes/queue.h"

#define ID_PREFIX "snap_"
#define CHECKPOINT_LABEL "checkpoint"

#define SNAPSHOTS_PER_ORG 10000

void snapshot_describe_sandbox(struct snapshot *snapshot, const struct sandbox *sandbox)
{
	json_replace(&snapshot->env, sandbox->env);
	json_replace(&snapshot->metadata, sandbox->metadata);
	json_replace(&snapshot->network_policy, sandbox->network_policy);
	json_replace(&snapshot->idle_policy, sandbox->idle_policy);
	free(snapshot->workdir);
	snapshot->workdir = xstrdup(sandbox->workdir);
	text_copy(snapshot->platform, sandbox->platform);
	snapshot->size = sandbox->resolved;
}

int snapshot_queue(struct db *db, const struct sandbox *sandbox,
		   const struct snapshot_request *request, struct operation *operation,
		   const json_t *arguments, struct error *err)
{
	scoped(snapshot) snapshot = {
		.scope = sandbox->scope,
		.tier = request->tier,
		.has_memory = request->with_memory,
		.is_deleted = request->tier == TIER_FORK || request->tier == TIER_BUILD ||
			      request->tier == TIER_MOVE,
		.is_local = request->tier == TIER_RECORDING,
		.template = xstrdup(sandbox->template),
		.template_digest = sandbox->template_digest,
		.created_at = wall_ms(),
	};
	text_copy(snapshot.id, id_new(ID_PREFIX).text);
	text_copy(snapshot.org_id, sandbox->org_id);
	text_copy(snapshot.sandbox_id, sandbox->id);
	if (request->tier == TIER_CHECKPOINT)
		text_copy(snapshot.label, CHECKPOINT_LABEL);
	else if (request->label)
		text_copy(snapshot.label, request->label);
	snapshot_describe_sandbox(&snapshot, sandbox);
	text_copy(operation->snapshot_id, snapshot.id);
	if (snapshot_put(db, &snapshot, err) < 0)
		return -1;
	return queue_add(db, operation, arguments, err);
}

static int check_label(const char *label, struct error *err)
{
	if (schema_check_text(&snapshot_label_schema, "label", label, err) < 0)
		return -1;
	if (text_after(label, ID_PREFIX) || text_equal(label, CHECKPOINT_LABEL))
		return error_field(err, "label",
				   "label may not be " CHECKPOINT_LABEL
				   ", nor start with " ID_PREFIX);
	return 0;
}

static int check_room(struct db *db, const char *org_id, struct error *err)
{
	int64_t count;
	if (db_lock(db, lock_name("snapshots", org_id).text, LOCK_EXCLUSIVE, err) < 0)
		return -1;
	if (snapshot_count(db, org_id, &count, err) < 0)
		return -1;
	if (count >= SNAPSHOTS_PER_ORG)
		return error_set(err, ERR_CONFLICT, "an organisation may keep %d snapshots",
				 SNAPSHOTS_PER_ORG);
	return 0;
}

int snapshots_take(struct sandboxes *sandboxes, const struct caller *caller,
		   const struct idempotency *idempotency, const char *sandbox_id,
		   const struct snapshot_request *request, struct operation *operation,
		   struct error *err)
{
	scoped(submission) submission = { sandboxes->operations };
	if (check_label(request->label, err) < 0)
		return -1;
	enum request_status status = submission_open(
		&submission, caller, idempotency, sandbox_id,
		json_pack("[s s? b s*]", sandbox_id, request->label, request->with_memory,
			  request->tier == TIER_EPHEMERAL ? "ephemeral" : NULL),
		operation, err);
	if (status != REQUEST_NEW)
		return submission_result(status);

	if (node_check_disk(sandboxes->node, err) < 0)
		return -1;
	if (request->tier == TIER_MANUAL && check_room(sandboxes->db, caller->org_id, err) < 0)
		return -1;
	*operation = submission_operation(
		&submission, request->tier == TIER_CHECKPOINT ? VERB_CHECKPOINT : VERB_SNAPSHOT);
	if (snapshot_queue(sandboxes->db, &submission.sandbox, request, operation, NULL, err) < 0)
		return -1;
	return submission_commit(&submission, operation, err);
}

/* A sandbox's own snapshots stay of use to it across a resize. */
static bool fits(const struct snapshot *snapshot, const struct sandbox *sandbox)
{
	if (text_equal(snapshot->sandbox_id, sandbox->id))
		return true;
	return text_equal(snapshot->template_digest.hex, sandbox->template_digest.hex) &&
	       memcmp(&snapshot->size, &sandbox->resolved, sizeof(snapshot->size)) == 0;
}

int snapshots_roll_back(struct sandboxes *sandboxes, const struct caller *caller,
			const struct idempotency *idempotency, const char *sandbox_id,
			const char *name, bool restart, struct operation *operation,
			struct error *err)
{
	scoped(submission) submission = { sandboxes->operations };
	enum request_status status =
		submission_open(&submission, caller, idempotency, sandbox_id,
				json_pack("[ssb]", sandbox_id, name, restart), operation, err);
	if (status != REQUEST_NEW)
		return submission_result(status);

	scoped(snapshot) snapshot = { 0 };
	if (snapshots_get(sandboxes, caller, id_valid(name, ID_PREFIX) ? "" : sandbox_id, name,
			  &snapshot, err) < 0)
		return -1;
	if (snapshots_hold(sandboxes->db, &snapshot, err) < 0)
		return -1;
	if (snapshot.state == SNAPSHOT_FAILED)
		return error_set(
			err, ERR_PRECONDITION,
			"snapshot %s has failed; name another by its id, or delete this one",
			snapshot.id);
	if (!fits(&snapshot, &submission.sandbox))
		return error_set(err, ERR_PRECONDITION, "snapshot %s is of another image or size",
				 snapshot.id);
	if (snapshot.state == SNAPSHOT_CREATING && !text_equal(snapshot.sandbox_id, sandbox_id))
		return error_set(err, ERR_BUSY, "snapshot %s is still being taken", snapshot.id);

	json_auto_t *arguments = json_pack("{sb}", "auto_restart", restart);
	*operation = submission_operation(&submission, VERB_ROLLBACK);
	text_copy(operation->snapshot_id, snapshot.id);
	return submission_queue(&submission, operation, arguments, err);
}

static json_t *schedule_as_json(const struct snapshot_schedule *schedule)
{
	if (!schedule)
		return json_object();
	return json_pack("{sI sI sb}", "interval_ms", (json_int_t)schedule->interval_ms, "keep",
			 (json_int_t)schedule->keep, "with_memory", schedule->with_memory);
}

int snapshots_schedule(struct sandboxes *sandboxes, const struct caller *caller,
		       const struct idempotency *idempotency, const char *sandbox_id,
		       const struct snapshot_schedule *schedule, struct operation *operation,
		       struct error *err)
{
	if (schedule && schedule->interval_ms < SECONDS(1))
		return error_field(err, "interval", "interval must be 1s or more");
	if (schedule &&
	    schema_check_integer(&snapshots_kept_schema, "keep", schedule->keep, err) < 0)
		return -1;
	json_auto_t *settings = schedule_as_json(schedule);
	scoped(submission) submission = { sandboxes->operations };
	enum request_status status =
		submission_open(&submission, caller, idempotency, sandbox_id,
				json_pack("[sO]", sandbox_id, settings), operation, err);
	if (status != REQUEST_NEW)
		return submission_result(status);

	if (schedule)
		json_object_set_new(settings, "since", json_integer(wall_ms()));
	json_auto_t *arguments = json_pack("{sO}", "snapshot_schedule", settings);
	*operation = submission_operation(&submission, schedule ? VERB_ENABLE_SNAPSHOTS
								: VERB_DISABLE_SNAPSHOTS);
	return submission_queue(&submission, operation, arguments, err);
}

static int find_by_name(struct db *db, const struct caller *caller, const char *sandbox_id,
			const char *name, struct snapshot *snapshot, struct error *err)
{
	if (id_valid(name, ID_PREFIX))
		return snapshot_find(db, name, snapshot, err);
	return snapshot_find_by_label(db, caller->org_id, &caller->scope, sandbox_id, name,
				      snapshot, err);
}

int snapshots_get(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		  const char *name, struct snapshot *snapshot, struct error *err)
{
	int found = find_by_name(sandboxes->db, caller, sandbox_id, name, snapshot, err);
	if (found < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	bool visible = found == 0 && !snapshot->is_deleted && snapshot->tier != TIER_RECORDING &&
		       caller_reaches(caller, snapshot->org_id, &snapshot->scope) &&
		       (!*sandbox_id || text_equal(snapshot->sandbox_id, sandbox_id));
	if (visible)
		return 0;
	if (id_valid(name, ID_PREFIX))
		return error_set(err, ERR_NOT_FOUND, "no such snapshot");
	return error_set(err, ERR_NOT_FOUND, "there is no snapshot '%.128s'", name);
}

/* A snapshot changes only under the lock of the sandbox that it was taken of. */
int snapshots_hold(struct db *db, struct snapshot *snapshot, struct error *err)
{
	struct id id;
	text_copy(id.text, snapshot->id);
	if (db_lock(db, snapshot->sandbox_id, LOCK_SHARED, err) < 0)
		return -1;
	if (snapshot_find(db, id.text, snapshot, err) < 0)
		return -1;
	if (snapshot->is_deleted)
		return error_set(err, ERR_NOT_FOUND, "no such snapshot");
	return 0;
}

int snapshots_list(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		   const struct page *page, struct records *snapshots, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (*sandbox_id && sandboxes_get(sandboxes, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	return snapshot_list(sandboxes->db, caller->org_id, &caller->scope, sandbox_id, page,
			     snapshots, err);
}

int snapshots_delete(struct sandboxes *sandboxes, const struct caller *caller,
		     const char *sandbox_id, const char *name, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	scoped(snapshot) snapshot = { 0 };
	if (snapshots_get(sandboxes, caller, sandbox_id, name, &snapshot, err) < 0)
		return -1;
	if (transaction_begin(&transaction, sandboxes->db, DURABLE, snapshot.sandbox_id, err) < 0 ||
	    snapshot_mark_deleted(sandboxes->db, snapshot.id, err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return -1;
	collector_request(sandboxes->collector);
	return 0;
}
