#include "control/sandboxes/create.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "control/accounts/quotas.h"
#include "control/common/counters.h"
#include "control/common/error_codes.h"
#include "control/egress/neighbour_rules.h"
#include "control/sandboxes/idle/expiry.h"
#include "control/sandboxes/idle/idle_policy.h"
#include "control/sandboxes/queue.h"
#include "control/sandboxes/snapshots.h"
#include "store/tables/history/histories.h"

#define ANCESTORS_MAX 16U
/* Others may take the reclaimed memory, and a host gets back less than was promised. */
#define RECLAIMS_MAX 3

/* What a new sandbox starts from: a snapshot of the caller's, or else a template's variant. */
struct origin {
	struct snapshot snapshot;
	struct template_ref ref;
	struct template template;
	struct variant variant;
};

static void origin_clear(struct origin *origin)
{
	snapshot_clear(&origin->snapshot);
	template_clear(&origin->template);
	variant_clear(&origin->variant);
}

static int draft_sandbox(const struct caller *caller, const struct sandbox_request *request,
			 struct sandbox *sandbox, struct error *err)
{
	*sandbox = (struct sandbox){
		.name = xstrdup(request->name),
		.workdir = xstrdup(request->workdir),
		.state = SANDBOX_CREATING,
		.record_mib = request->record_mib,
		.scope = request->scope,
		.network_policy = json_incref(request->network_policy),
		.template = xstrdup(request->template ? request->template : SEED_TEMPLATE),
		.idle_policy = request->idle_policy ? json_incref(request->idle_policy)
						    : idle_policy_default(),
		.snapshot_schedule = json_object(),
		.env = request->env ? json_incref(request->env) : json_object(),
		.metadata = request->metadata ? json_incref(request->metadata) : json_object(),
		.created_at = wall_ms(),
		.updated_at = wall_ms(),
	};
	text_copy(sandbox->id, id_new("sbx_").text);
	text_copy(sandbox->org_id, caller->org_id);
	text_copy(sandbox->key_id, caller->key_id);
	sandbox->requested = resources_over(&request->resources, &(struct resources){ 0 });
	if (caller_complete_scope(caller, &sandbox->scope, err) < 0 ||
	    idle_policy_parse(sandbox->idle_policy, &(struct idle_policy){ 0 }, err) < 0 ||
	    check_env(sandbox->env, false, err) < 0 || check_metadata(sandbox->metadata, err) < 0 ||
	    schema_check_text(&sandbox_name_schema, "name", request->name, err) < 0)
		return -1;
	if (check_guest_path("workdir", request->workdir, err) < 0)
		return -1;
	return check_resources(&request->resources, err);
}

/* Stored idempotency records hold a digest of this, so its form must stay. */
static json_t *meaning_of_terms(const struct sandbox_request *request)
{
	if (!request->expiry && !request->ports)
		return NULL;
	struct expiry_terms terms =
		request->expiry ? *request->expiry : (struct expiry_terms){ UNSET };
	bool is_public = request->ports && request->ports->is_public;
	return json_pack("[IiIiO?]", (json_int_t)terms.term_ms, terms.ending,
			 (json_int_t)terms.retention_ms, is_public, request->given_options);
}

static json_t *meaning_of(const struct sandbox *sandbox, const struct sandbox_request *request)
{
	const struct resources *size = &sandbox->requested;
	const struct scope *scope = &sandbox->scope;
	json_t *owner = NULL;
	if (scope->project[0] || scope->user[0])
		owner = json_pack("[ss]", scope->project, scope->user);
	json_t *options = NULL;
	if (request->snapshot || request->idle_policy)
		options = json_pack("[s? O?]", request->snapshot, request->idle_policy);
	json_t *mounts = NULL;
	if (json_array_size(request->volume_mounts))
		mounts = json_pack("{sO}", "mounts", request->volume_mounts);
	json_t *workdir = NULL;
	if (request->workdir)
		workdir = json_pack("{ss}", "workdir", request->workdir);
	json_t *record = NULL;
	if (request->record_mib)
		record = json_pack("{sI}", "record_mib", (json_int_t)request->record_mib);
	return json_pack("[s s? O O III O* o* o* o* o* o* o*]", sandbox->template, sandbox->name,
			 sandbox->env, sandbox->metadata, (json_int_t)size->vcpu,
			 (json_int_t)size->memory_mib, (json_int_t)size->disk_mib,
			 sandbox->network_policy, owner, options, meaning_of_terms(request), mounts,
			 workdir, record);
}

/* A copy, so that a fork keeps its ancestry when its parent is deleted. */
static json_t *ancestors_of(struct db *db, const struct sandbox *child, struct error *err)
{
	if (!id_valid(child->parent_id, "sbx_"))
		return json_array();
	scoped(sandbox) parent = { 0 };
	if (sandbox_find(db, child->parent_id, &parent, err) < 0)
		return NULL;
	json_t *ancestors = json_pack("[{ss ss? so}]", "id", parent.id, "name", parent.name,
				      "created_at", json_time_or_null(parent.created_at));
	for (size_t i = 0; i < lesser(json_array_size(parent.ancestors), ANCESTORS_MAX - 1); i++)
		json_array_append(ancestors, json_array_get(parent.ancestors, i));
	return ancestors;
}

static int insert_sandbox(struct db *db, const struct sandbox *sandbox, struct error *err)
{
	json_auto_t *ancestors = ancestors_of(db, sandbox, err);
	if (!ancestors)
		return -1;
	struct sandbox row = *sandbox; /* which owns nothing */
	row.ancestors = ancestors;
	row.reason_code[0] = row.reason[0] = 0;
	if (sandbox_put(db, &row, err) < 0)
		return -1;
	return sandbox->kind == SANDBOX_OF_USER ? history_create(db, sandbox, err) : 0;
}

int sandboxes_queue_create(struct sandboxes *sandboxes, struct sandbox *sandbox,
			   const char *snapshot_id, struct operation *operation, struct error *err)
{
	struct db *db = sandboxes->db;
	struct node *node = sandboxes->node;
	*operation = operation_new(sandbox, VERB_CREATE);
	text_copy(operation->snapshot_id, snapshot_id);
	text_copy(operation->key_id, sandbox->key_id);
	text_copy(sandbox->node_id, sandboxes->handoff->node_id);
	sandbox->archive[0] = 0;

	/* A snapshot has run at its size, and cannot be had in another. */
	struct node_info info;
	node->ops->describe(node, &info);
	struct vm_size size = vm_size_of(&sandbox->resolved);
	if (!snapshot_id[0] && ceilings_check(&info.ceilings, &size, err) < 0)
		return -1;

	if (variant_hold(db, sandbox->template_digest.hex, err) < 0)
		return -1;
	if (insert_sandbox(db, sandbox, err) < 0 || quotas_check(db, sandbox, true, err) < 0 ||
	    node->ops->reserve(node, sandbox->id, &size, err) < 0 ||
	    expiry_note_use(db, sandbox->id, wall_ms(), wall_ms(), err) < 0)
		return -1;
	return operation_put(db, operation, err);
}

void sandboxes_abandon_create(struct sandboxes *sandboxes, const char *sandbox_id)
{
	sandboxes->handoff->ops->abandon_create(sandboxes->handoff, sandbox_id);
}

int sandbox_store_terms(struct db *db, const char *sandbox_id, const struct expiry_terms *expiry,
			const struct port_defaults *ports, struct error *err)
{
	if (expiry && expiry_start_term(db, sandbox_id, expiry, err) < 0)
		return -1;
	if (ports)
		return port_defaults_put(db, sandbox_id, ports, err);
	return 0;
}

static int base_on_snapshot(struct sandboxes *sandboxes, const struct caller *caller,
			    const struct sandbox_request *request, struct sandbox *sandbox,
			    struct snapshot *snapshot, struct error *err)
{
	if (request->template)
		return error_field(err, "snapshot", "give a template or a snapshot, not both");
	if (snapshots_get(sandboxes, caller, "", request->snapshot, snapshot, err) < 0)
		return -1;
	if (snapshots_hold(sandboxes->db, snapshot, err) < 0)
		return -1;
	if (snapshot->state != SNAPSHOT_READY)
		return error_set(err,
				 snapshot->state == SNAPSHOT_FAILED ? ERR_PRECONDITION : ERR_BUSY,
				 "snapshot %s is not ready: it is %s", snapshot->id,
				 snapshot_state_names[snapshot->state]);
	if (!resources_agree(&sandbox->requested, &snapshot->size))
		return error_field(err, "resources", "a sandbox has the size of its snapshot");

	if (!request->scope.project[0] && !request->scope.user[0])
		sandbox->scope = snapshot->scope;
	free(sandbox->template);
	sandbox->template = xstrdup(snapshot->template);
	sandbox->template_digest = snapshot->template_digest;
	sandbox->resolved = snapshot->size;
	if (!sandbox->workdir)
		sandbox->workdir = xstrdup(snapshot->workdir);
	json_object_update_missing(sandbox->env, snapshot->env);
	return check_env(sandbox->env, false, err);
}

static int base_on_template(struct sandboxes *sandboxes, struct sandbox *sandbox,
			    struct origin *origin, struct error *err)
{
	if (templates_resolve(sandboxes->templates, sandbox->org_id, &sandbox->scope, &origin->ref,
			      &origin->template, &origin->variant, err) < 0)
		return -1;
	sandbox->template_digest = origin->variant.digest;
	return templates_resolve_size(&origin->template, &origin->variant, &sandbox->requested,
				      &sandbox->resolved, err);
}

static int resolve_origin(struct sandboxes *sandboxes, const struct caller *caller,
			  const struct sandbox_request *request, struct sandbox *sandbox,
			  struct origin *origin, struct error *err)
{
	if (request->snapshot)
		return base_on_snapshot(sandboxes, caller, request, sandbox, &origin->snapshot,
					err);
	return base_on_template(sandboxes, sandbox, origin, err);
}

static int resolve_policy(struct sandboxes *sandboxes, const struct sandbox_request *request,
			  struct sandbox *sandbox, const struct origin *origin, struct error *err)
{
	if (!sandbox->network_policy) {
		sandbox->network_policy =
			json_incref(origin->snapshot.id[0] ? origin->snapshot.network_policy
							   : origin->template.network_policy);
		return 0;
	}
	json_auto_t *pinned = json_deep_copy(sandbox->network_policy);
	json_replace(&sandbox->network_policy, pinned);
	if (neighbour_rules_pin(sandboxes->db, sandbox, pinned, NULL, err) < 0)
		return -1;
	if (policies_check(sandboxes->policies, sandbox, sandbox->network_policy, err) < 0)
		return -1;
	json_auto_t *stored =
		policies_with_wording(sandbox->network_policy, request->policy_wording);
	json_replace(&sandbox->network_policy, stored);
	return 0;
}

/* SPACE accepts a create from an unknown template, and has its operation fail. */
static int submit_failed_create(struct submission *submission, struct operation *operation,
				struct error *err)
{
	*operation = operation_new(&submission->sandbox, VERB_CREATE);
	operation->state = OPERATION_FAILED;
	operation->started_at = operation->completed_at = operation->created_at;
	text_copy(operation->error_code, error_code(ERR_PRECONDITION));
	text_print(operation->error_message, "there is no template '%s'",
		   submission->sandbox.template);
	counters_note_operation(operation);
	if (operation_put(submission->operations->db, operation, err) < 0)
		return -1;
	return submission_commit(submission, operation, err);
}

static int submit_create(struct sandboxes *sandboxes, struct submission *submission,
			 const struct origin *origin, const struct sandbox_request *request,
			 struct operation *operation, struct error *err)
{
	struct sandbox *sandbox = &submission->sandbox;
	bool is_from_template = !origin->snapshot.id[0];
	const char *snapshot_id =
		is_from_template ? origin->variant.snapshot_id : origin->snapshot.id;
	/* A spare's gateway has started without a recording. */
	if (is_from_template && !sandbox->record_mib)
		pools_claim(sandboxes->pools, &origin->variant, sandbox);
	if (sandboxes_queue_create(sandboxes, sandbox, snapshot_id, operation, err) < 0 ||
	    sandbox_store_terms(sandboxes->db, sandbox->id, request->expiry, request->ports, err) <
		    0 ||
	    submission_commit(submission, operation, err) < 0) {
		transaction_clear(&submission->transaction);
		sandboxes_abandon_create(sandboxes, sandbox->id);
		return -1;
	}
	if (is_from_template)
		pools_note_create(sandboxes->pools, &origin->template, &origin->ref, sandbox);
	return 0;
}

/* Sets `size` once that is known, for a caller that wants to make room. */
static int try_create(struct sandboxes *sandboxes, const struct caller *caller,
		      const struct idempotency *idempotency, const struct sandbox_request *request,
		      struct operation *operation, struct resources *size, struct error *err)
{
	scoped(submission) submission = { sandboxes->operations };
	scoped(origin) origin = { 0 };
	struct sandbox *sandbox = &submission.sandbox;
	if (draft_sandbox(caller, request, sandbox, err) < 0 ||
	    template_ref_parse(sandbox->template, &origin.ref, err) < 0)
		return -1;
	enum request_status status = submission_open(&submission, caller, idempotency, NULL,
						     meaning_of(sandbox, request), operation, err);
	if (status != REQUEST_NEW)
		return submission_result(status);

	if (resolve_origin(sandboxes, caller, request, sandbox, &origin, err) < 0) {
		if (!request->snapshot && err->kind == ERR_NOT_FOUND)
			return submit_failed_create(&submission, operation, err);
		return -1;
	}
	if (resolve_policy(sandboxes, request, sandbox, &origin, err) < 0)
		return -1;
	if (mounts_add(sandboxes->db, sandbox, request->volume_mounts, sandboxes->handoff->node_id,
		       err) < 0)
		return -1;
	*size = sandbox->resolved;
	if (sandboxes->handoff->ops->check_accepting(sandboxes->handoff, err) < 0)
		return -1;
	return submit_create(sandboxes, &submission, &origin, request, operation, err);
}

int sandboxes_create(struct sandboxes *sandboxes, const struct caller *caller,
		     const struct idempotency *idempotency, const struct sandbox_request *request,
		     struct operation *operation, struct error *err)
{
	struct resources size = { 0 };
	for (int reclaims = 0;; reclaims++) {
		if (try_create(sandboxes, caller, idempotency, request, operation, &size, err) == 0)
			return 0;
		if (reclaims == RECLAIMS_MAX ||
		    !reclaimer_make_room(sandboxes->reclaimer, &size, err))
			return -1;
	}
}

int sandboxes_describe_create(struct sandboxes *sandboxes, const struct caller *caller,
			      const struct sandbox_request *request, struct create_needs *needs,
			      struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	scoped(origin) origin = { 0 };
	if (draft_sandbox(caller, request, &sandbox, err) < 0 ||
	    template_ref_parse(sandbox.template, &origin.ref, err) < 0 ||
	    resolve_origin(sandboxes, caller, request, &sandbox, &origin, err) < 0)
		return -1;
	struct snapshot *snapshot = &origin.snapshot;
	if (origin.variant.snapshot_id[0] &&
	    snapshot_find(sandboxes->db, origin.variant.snapshot_id, snapshot, err) < 0)
		return -1;

	needs->order =
		(struct spare_order){ origin.variant.image, .size = vm_size_of(&sandbox.resolved) };
	text_copy(needs->order.snapshot, snapshot->id);
	text_copy(needs->platform, snapshot->has_memory ? snapshot->platform : "");
	if (mounts_add(sandboxes->db, &sandbox, request->volume_mounts, NULL, err) < 0)
		return -1;
	return mounts_find_needs(sandboxes->db, &sandbox, &needs->mounts, err);
}
