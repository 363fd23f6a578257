#include "control/sandboxes/forks.h"

#include "base/clock.h"
#include "control/sandboxes/create.h"
#include "control/sandboxes/queue.h"
#include "control/sandboxes/recording/checkpoints.h"
#include "control/sandboxes/snapshots.h"
#include "store/tables/egress/secrets.h"

struct fork {
	struct sandboxes *sandboxes;
	const struct caller *caller;
	const struct fork_request *request;
	struct operation *operation;
	struct submission submission; /* its sandbox is the parent */
	struct strings child_ids;
	struct snapshot checkpoint; /* for a fork at a step */
	json_t *policy;             /* the children's */
};

static void fork_clear(struct fork *fork)
{
	submission_clear(&fork->submission);
	strings_clear(&fork->child_ids);
	snapshot_clear(&fork->checkpoint);
	json_decref(fork->policy);
}

static int inherit_terms(struct fork *fork, const char *child_id, struct error *err)
{
	struct db *db = fork->sandboxes->db;
	const char *parent_id = fork->submission.sandbox.id;
	struct expiry expiry = { 0 };
	scoped(port_defaults) ports = { 0 };
	if (expiry_find(db, parent_id, &expiry, err) < 0 ||
	    port_defaults_find(db, parent_id, &ports, err) < 0)
		return -1;
	expiry.terms.term_ms = fork->request->term_ms;
	return sandbox_store_terms(db, child_id, &expiry.terms, &ports, err);
}

/* A replay changes nothing outside itself, so it has no volumes. */
static void set_back(const struct fork *fork, struct sandbox *child)
{
	child->resolved = fork->checkpoint.size;
	if (!fork->request->replay)
		return;
	child->replay = fork->request->replay;
	child->record_mib = 0;
	child->volume_mounts = NULL;
}

/* The children of other forks get the secrets when their snapshot is taken. */
static int share_secrets(const struct fork *fork, const char *child_id, struct error *err)
{
	const json_t *replay = fork->request->replay;
	if (!fork->request->at_step || (replay && !json_get_bool(replay, "is_live")))
		return 0;
	return secret_copy_to_sandbox(fork->sandboxes->db, fork->submission.sandbox.id, child_id,
				      err);
}

static int queue_child(struct fork *fork, const char *id, struct error *err)
{
	const struct sandbox *parent = &fork->submission.sandbox;
	json_auto_t *no_schedule = json_object();
	struct sandbox child = *parent; /* which owns nothing */
	child.name = NULL;
	child.kind = SANDBOX_OF_USER;
	child.state = SANDBOX_CREATING;
	child.snapshot_schedule = no_schedule;
	child.created_at = child.updated_at = wall_ms();
	child.network_policy = fork->policy;
	if (fork->request->at_step)
		set_back(fork, &child);
	if (fork->request->metadata)
		child.metadata = fork->request->metadata;
	text_copy(child.id, id);
	text_copy(child.parent_id, parent->id);
	text_copy(child.key_id, fork->caller->key_id);

	struct operation create;
	const char *snapshot_id =
		fork->request->at_step ? fork->checkpoint.id : fork->operation->snapshot_id;
	if (sandboxes_queue_create(fork->sandboxes, &child, snapshot_id, &create, err) < 0)
		return -1;
	if (share_secrets(fork, child.id, err) < 0)
		return -1;
	if (fork->request->inherits_terms)
		return inherit_terms(fork, child.id, err);
	return 0;
}

static int choose_policy(struct fork *fork, struct error *err)
{
	const struct sandbox *parent = &fork->submission.sandbox;
	if (!fork->request->read_only) {
		fork->policy = json_incref(parent->network_policy);
		return 0;
	}
	fork->policy = policies_made_read_only(parent->network_policy, fork->request->read_only);
	owned(policy) parsed = policies_join(fork->sandboxes->policies, fork->policy, err);
	return parsed ? 0 : error_wrap(err, "read_only_network");
}

/* The operation names the snapshot that must last until the children run. Their creates name the
 * checkpoint, so for a replay that can be the one with its traffic. */
static int queue_at_step(struct fork *fork, json_t *arguments, struct error *err)
{
	struct db *db = fork->sandboxes->db;
	const struct fork_request *request = fork->request;
	struct id checkpoint;
	if (checkpoint_of_step(db, &fork->submission.sandbox, request->at_step, &checkpoint, err) <
	    0)
		return -1;
	if (snapshot_find(db, checkpoint.text, &fork->checkpoint, err) < 0)
		return -1;
	const char *kept = json_get_text(request->replay, "snapshot") ?: checkpoint.text;
	if (check_not_thinned(db, kept, err) < 0)
		return -1;
	text_copy(fork->operation->snapshot_id, kept);
	json_object_update_new(arguments,
			       json_pack("{sI ss}", "at_step", (json_int_t)request->at_step,
					 "checkpoint", checkpoint.text));
	return queue_add(db, fork->operation, arguments, err);
}

static int queue_fork(struct fork *fork, const json_t *children, struct error *err)
{
	const struct fork_request *request = fork->request;
	json_auto_t *arguments = json_pack("{sO sO* sO*}", "children", children, "metadata",
					   request->metadata, "read_only", request->read_only);
	*fork->operation = submission_operation(&fork->submission, VERB_FORK);
	if (request->at_step)
		return queue_at_step(fork, arguments, err);
	const struct snapshot_request snapshot = { .tier = TIER_FORK, .with_memory = true };
	return snapshot_queue(fork->sandboxes->db, &fork->submission.sandbox, &snapshot,
			      fork->operation, arguments, err);
}

static int submit(struct fork *fork, const json_t *children, struct error *err)
{
	const struct sandbox *parent = &fork->submission.sandbox;
	if (choose_policy(fork, err) < 0 || queue_fork(fork, children, err) < 0)
		return -1;
	for (size_t i = 0; i < fork->child_ids.count; i++)
		if (queue_child(fork, fork->child_ids.items[i], err) < 0)
			return -1;
	struct node *node = fork->sandboxes->node;
	if (!fork->request->at_step &&
	    node->ops->reserve_fork(node, parent->id, fork->operation->snapshot_id,
				    &fork->child_ids, err) < 0)
		return -1;
	return submission_commit(&fork->submission, fork->operation, err);
}

static int find_children(struct db *db, const struct operation *earlier, json_t **children,
			 struct error *err)
{
	json_auto_t *arguments = operation_arguments(db, earlier->id, err);
	if (!arguments)
		return -1;
	*children = json_incref(json_object_get(arguments, "children"));
	return 0;
}

static json_t *meaning_of(const char *sandbox_id, const struct fork_request *request)
{
	json_t *more = NULL;
	if (request->at_step || request->read_only)
		more = json_pack("[I O? b]", (json_int_t)request->at_step, request->read_only,
				 request->replay != NULL);
	return json_pack("[sI O* o*]", sandbox_id, (json_int_t)request->count, request->metadata,
			 more);
}

static int catch_up(struct sandboxes *sandboxes, const struct caller *caller,
		    const char *sandbox_id, struct error *err)
{
	scoped(sandbox) parent = { 0 };
	if (sandboxes_get(sandboxes, caller, sandbox_id, &parent, err) < 0)
		return -1;
	return checkpoints_catch_up(sandboxes->checkpoints, &parent, err);
}

int sandboxes_fork(struct sandboxes *sandboxes, const struct caller *caller,
		   const struct idempotency *idempotency, const char *sandbox_id,
		   const struct fork_request *request, struct operation *operation,
		   json_t **children, struct error *err)
{
	if (schema_check_integer(&fork_count_schema, "count", request->count, err) < 0 ||
	    check_metadata(request->metadata, err) < 0)
		return -1;
	if (request->at_step && catch_up(sandboxes, caller, sandbox_id, err) < 0)
		return -1;
	scoped(fork) fork = { sandboxes, caller, request, operation, { sandboxes->operations } };
	json_t *meaning = meaning_of(sandbox_id, request);
	enum request_status status = submission_open(&fork.submission, caller, idempotency,
						     sandbox_id, meaning, operation, err);
	if (status == REQUEST_FAILED)
		return -1;
	if (status == REQUEST_REPEATED)
		return find_children(sandboxes->db, operation, children, err);
	if (handoff_require(sandboxes->handoff, &fork.submission.sandbox, err) < 0)
		return -1;

	*children = json_array();
	for (int64_t i = 0; i < request->count; i++) {
		struct id id = id_new("sbx_");
		strings_add(&fork.child_ids, "%s", id.text);
		json_array_append_new(*children, json_string(id.text));
	}
	if (submit(&fork, *children, err) < 0) {
		transaction_clear(&fork.submission.transaction);
		for (size_t i = 0; i < fork.child_ids.count; i++)
			sandboxes_abandon_create(sandboxes, fork.child_ids.items[i]);
		return -1;
	}
	for (size_t i = 0; i < fork.child_ids.count; i++)
		runners_kick(sandboxes->operations->runners, fork.child_ids.items[i]);
	return 0;
}
