#include "control/sandboxes/forks.h"

#include "base/clock.h"
#include "control/sandboxes/create.h"

#include "control/sandboxes/queue.h"
#include "control/sandboxes/snapshots.h"

struct fork {
	struct sandboxes *sandboxes;
	const struct caller *caller;
	const struct fork_request *request;
	struct operation *operation;
	struct submission submission; /* its sandbox is the parent */
	struct strings child_ids;
};

static void fork_clear(struct fork *fork)
{
	submission_clear(&fork->submission);
	strings_clear(&fork->child_ids);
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
	if (fork->request->metadata)
		child.metadata = fork->request->metadata;
	text_copy(child.id, id);
	text_copy(child.parent_id, parent->id);
	text_copy(child.key_id, fork->caller->key_id);

	struct operation create;
	if (sandboxes_queue_create(fork->sandboxes, &child, fork->operation->snapshot_id, &create,
				   err) < 0)
		return -1;
	if (fork->request->inherits_terms)
		return inherit_terms(fork, child.id, err);
	return 0;
}

static int submit(struct fork *fork, const json_t *children, struct error *err)
{
	const struct sandbox *parent = &fork->submission.sandbox;
	const struct snapshot_request snapshot = { .tier = TIER_FORK, .with_memory = true };
	json_auto_t *arguments =
		json_pack("{sO sO*}", "children", children, "metadata", fork->request->metadata);
	*fork->operation = operation_new(parent, VERB_FORK);
	if (snapshot_queue(fork->sandboxes->db, parent, &snapshot, fork->operation, arguments,
			   err) < 0)
		return -1;
	for (size_t i = 0; i < fork->child_ids.count; i++)
		if (queue_child(fork, fork->child_ids.items[i], err) < 0)
			return -1;
	struct node *node = fork->sandboxes->node;
	if (node->ops->reserve_fork(node, parent->id, fork->operation->snapshot_id,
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

int sandboxes_fork(struct sandboxes *sandboxes, const struct caller *caller,
		   const struct idempotency *idempotency, const char *sandbox_id,
		   const struct fork_request *request, struct operation *operation,
		   json_t **children, struct error *err)
{
	if (schema_check_integer(&fork_count_schema, "count", request->count, err) < 0 ||
	    check_metadata(request->metadata, err) < 0)
		return -1;
	scoped(fork) fork = { sandboxes, caller, request, operation, { sandboxes->operations } };
	json_t *meaning =
		json_pack("[sIO*]", sandbox_id, (json_int_t)request->count, request->metadata);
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
