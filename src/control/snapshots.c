#include "control/snapshots.h"

#include "control/garbage.h"
#include "control/leases.h"
#include "control/limits.h"
#include "control/queue.h"

#define ID_PREFIX "snap_"
#define CHECKPOINT_LABEL "checkpoint"
#define CHILDREN_MAX 100
#define SNAPSHOTS_PER_ORG 10000

void snapshot_describe_sandbox(struct snapshot *snapshot, const struct sandbox *sandbox)
{
	replace_json(&snapshot->env, sandbox->env);
	replace_json(&snapshot->metadata, sandbox->metadata);
	replace_json(&snapshot->network_policy, sandbox->network_policy);
	replace_json(&snapshot->idle_policy, sandbox->idle_policy);
	text_copy(snapshot->platform, sandbox->platform);
}

int snapshot_queue(struct db *db, const struct sandbox *sandbox,
		   const struct snapshot_request *request, struct operation *operation,
		   const json_t *arguments, struct error *err)
{
	scoped(snapshot) snapshot = {
		.scope = sandbox->scope,
		.tier = request->tier,
		.has_memory = request->with_memory,
		.doomed = request->tier == TIER_FORK || request->tier == TIER_BUILD,
		.template = xstrdup(sandbox->template),
		.template_digest = sandbox->template_digest,
		.size = sandbox->resolved,
		.created_at = wall_ms(),
	};
	text_copy(snapshot.id, id_new(ID_PREFIX).text);
	text_copy(snapshot.org_id, sandbox->org_id);
	text_copy(snapshot.sandbox_id, sandbox->id);
	text_copy(snapshot.label, request->tier == TIER_CHECKPOINT ? CHECKPOINT_LABEL
				  : request->label                 ? request->label
								   : "");
	snapshot_describe_sandbox(&snapshot, sandbox);
	text_copy(operation->snapshot_id, snapshot.id);
	return snapshot_put(db, &snapshot, err) < 0 ? -1 : queue_add(db, operation, arguments, err);
}

static int check_label(const char *label, struct error *err)
{
	if (!label || (text_made_of(label, LETTERS DIGITS "._-", 1, 128) &&
		       !text_after(label, ID_PREFIX) && !text_equal(label, CHECKPOINT_LABEL)))
		return 0;
	return error_field(
		err, "label",
		"label must be 1 to 128 letters, digits or . _ - and neither " CHECKPOINT_LABEL
		" nor like an id");
}

int snapshots_take(struct control *control, const struct caller *caller,
		   const struct idempotency *idempotency, const char *sandbox_id,
		   const struct snapshot_request *request, struct operation *operation,
		   struct error *err)
{
	scoped(submission) submission = { 0 };
	if (check_label(request->label, err) < 0)
		return -1;
	int seen = submission_open(&submission, control, caller, idempotency, sandbox_id,
				   json_pack("[s s? b s*]", sandbox_id, request->label,
					     request->with_memory,
					     request->tier == TIER_EPHEMERAL ? "ephemeral" : NULL),
				   operation, err);
	if (seen)
		return lesser(seen, 0);

	int64_t count;
	if (control_check_disk(control, err) < 0 ||
	    snapshot_count(control->db, caller->org_id, &count, err) < 0)
		return -1;
	if (request->tier == TIER_MANUAL && count >= SNAPSHOTS_PER_ORG)
		return error_set(err, ERR_CONFLICT, "an organisation may keep %d snapshots",
				 SNAPSHOTS_PER_ORG);
	*operation =
		operation_new(&submission.sandbox,
			      request->tier == TIER_CHECKPOINT ? VERB_CHECKPOINT : VERB_SNAPSHOT);
	if (snapshot_queue(control->db, &submission.sandbox, request, operation, NULL, err) < 0)
		return -1;
	return submission_commit(&submission, operation, err);
}

static int queue_fork(struct submission *submission, const struct caller *caller,
		      const json_t *children, const struct fork_request *request,
		      struct operation *fork, struct error *err)
{
	const struct sandbox *parent = &submission->sandbox;
	json_auto_t *arguments = json_pack("{sO sO*}", "children", children, "metadata",
					   request->metadata),
		    *no_schedule = json_object();
	*fork = operation_new(parent, VERB_FORK);
	if (snapshot_queue(submission->control->db, parent,
			   &(struct snapshot_request){ TIER_FORK, NULL, true }, fork, arguments,
			   err) < 0)
		return -1;
	scoped(strings) ids = { 0 };
	for (size_t i = 0; i < json_array_size(children); i++) {
		struct sandbox child = *parent; /* which owns nothing */
		child.name = NULL;
		child.metadata = request->metadata ? request->metadata : parent->metadata;
		child.state = SANDBOX_CREATING;
		child.snapshot_schedule = no_schedule;
		child.created_at = child.updated_at = wall_ms();
		text_copy(child.id, json_string_value(json_array_get(children, i)));
		text_copy(child.parent_id, parent->id);
		text_copy(child.key_id, caller->key_id);
		if (sandbox_queue_create(submission->control, &child, fork->snapshot_id,
					 &(struct operation){ 0 }, err) < 0 ||
		    lease_grant(submission->control->db, request->lease, child.id, err) < 0)
			return -1;
		strings_add(&ids, "%s", child.id);
	}
	struct node *node = submission->control->node;
	if (node->ops->reserve_fork(node, parent->id, fork->snapshot_id, &ids, err) < 0)
		return -1;
	return submission_commit(submission, fork, err);
}

int snapshots_fork(struct control *control, const struct caller *caller,
		   const struct idempotency *idempotency, const char *sandbox_id,
		   const struct fork_request *request, struct operation *operation,
		   json_t **children, struct error *err)
{
	scoped(submission) submission = { 0 };
	if (check_range("count", request->count, 1, CHILDREN_MAX, err) < 0 ||
	    check_metadata(request->metadata, err) < 0)
		return -1;
	int seen = submission_open(
		&submission, control, caller, idempotency, sandbox_id,
		json_pack("[sIO*]", sandbox_id, (json_int_t)request->count, request->metadata),
		operation, err);
	if (seen) {
		json_auto_t *arguments =
			seen < 0 ? NULL : operation_arguments(control->db, operation->id, err);
		*children = json_incref(json_object_get(arguments, "children"));
		return arguments ? 0 : -1;
	}

	if (check_held_here(control, &submission.sandbox, err) < 0)
		return -1;
	*children = json_array();
	for (int64_t i = 0; i < request->count; i++)
		json_array_append_new(*children, json_string(id_new("sbx_").text));
	int result = queue_fork(&submission, caller, *children, request, operation, err);
	transaction_clear(&submission.transaction);
	for (size_t i = 0; i < json_array_size(*children); i++)
		(result < 0 ? sandbox_abandon_create : runner_kick)(
			control, json_string_value(json_array_get(*children, i)));
	return result;
}

static bool fits(const struct snapshot *snapshot, const struct sandbox *sandbox)
{
	return text_equal(snapshot->template_digest.hex, sandbox->template_digest.hex) &&
	       memcmp(&snapshot->size, &sandbox->resolved, sizeof(snapshot->size)) == 0;
}

int snapshots_roll_back(struct control *control, const struct caller *caller,
			const struct idempotency *idempotency, const char *sandbox_id,
			const char *name, bool restart, struct operation *operation,
			struct error *err)
{
	scoped(submission) submission = { 0 };
	int seen = submission_open(&submission, control, caller, idempotency, sandbox_id,
				   json_pack("[ssb]", sandbox_id, name, restart), operation, err);
	if (seen)
		return lesser(seen, 0);

	scoped(snapshot) snapshot = { 0 };
	if (snapshots_get(control, caller, id_valid(name, ID_PREFIX) ? "" : sandbox_id, name,
			  &snapshot, err) < 0)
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
	*operation = operation_new(&submission.sandbox, VERB_ROLLBACK);
	text_copy(operation->snapshot_id, snapshot.id);
	return queue_add(control->db, operation, arguments, err) < 0
		       ? -1
		       : submission_commit(&submission, operation, err);
}

int snapshots_schedule(struct control *control, const struct caller *caller,
		       const struct idempotency *idempotency, const char *sandbox_id,
		       const struct snapshot_schedule *schedule, struct operation *operation,
		       struct error *err)
{
	if (schedule && schedule->interval_ms < SECONDS(1))
		return error_field(err, "interval", "interval must be 1s or more");
	if (schedule && check_range("keep", schedule->keep, 1, 1000, err) < 0)
		return -1;
	json_auto_t *settings = !schedule ? json_object()
					  : json_pack("{sI sI sb}", "interval_ms",
						      (json_int_t)schedule->interval_ms, "keep",
						      (json_int_t)schedule->keep, "with_memory",
						      schedule->with_memory);
	scoped(submission) submission = { 0 };
	int seen = submission_open(&submission, control, caller, idempotency, sandbox_id,
				   json_pack("[sO]", sandbox_id, settings), operation, err);
	if (seen)
		return lesser(seen, 0);

	if (schedule)
		json_object_set_new(settings, "since", json_integer(wall_ms()));
	json_auto_t *arguments = json_pack("{sO}", "snapshot_schedule", settings);
	*operation = operation_new(&submission.sandbox,
				   schedule ? VERB_ENABLE_SNAPSHOTS : VERB_DISABLE_SNAPSHOTS);
	return queue_add(control->db, operation, arguments, err) < 0
		       ? -1
		       : submission_commit(&submission, operation, err);
}

int snapshots_get(struct control *control, const struct caller *caller, const char *sandbox_id,
		  const char *name, struct snapshot *snapshot, struct error *err)
{
	int found = id_valid(name, ID_PREFIX)
			    ? snapshot_find(control->db, name, snapshot, err)
			    : snapshot_find_by_label(control->db, caller->org_id, &caller->scope,
						     sandbox_id, name, snapshot, err);
	if (found < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	bool visible = found == 0 && !snapshot->doomed &&
		       caller_reaches(caller, snapshot->org_id, &snapshot->scope) &&
		       (!*sandbox_id || text_equal(snapshot->sandbox_id, sandbox_id));
	if (visible)
		return 0;
	return id_valid(name, ID_PREFIX)
		       ? error_set(err, ERR_NOT_FOUND, "no such snapshot")
		       : error_set(err, ERR_NOT_FOUND, "there is no snapshot '%.128s'", name);
}

int snapshots_list(struct control *control, const struct caller *caller, const char *sandbox_id,
		   const struct page *page, struct records *snapshots, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (*sandbox_id && sandboxes_get(control, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	return snapshot_list(control->db, caller->org_id, &caller->scope, sandbox_id, page,
			     snapshots, err);
}

int snapshots_delete(struct control *control, const struct caller *caller, const char *sandbox_id,
		     const char *name, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	scoped(snapshot) snapshot = { 0 };
	if (transaction_begin(&transaction, control->db, DURABLE, err) < 0 ||
	    snapshots_get(control, caller, sandbox_id, name, &snapshot, err) < 0 ||
	    snapshot_doom(control->db, snapshot.id, err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return -1;
	garbage_collect_soon(control);
	return 0;
}
