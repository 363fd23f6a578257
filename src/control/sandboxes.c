#include "control/sandboxes.h"

#include "base/log.h"
#include "control/census.h"
#include "control/fleet.h"
#include "control/idle_policy.h"
#include "control/leases.h"
#include "control/limits.h"
#include "control/membership.h"
#include "control/news.h"
#include "control/policies.h"
#include "control/pools.h"
#include "control/queue.h"
#include "control/quotas.h"
#include "control/room.h"
#include "control/snapshots.h"
#include "control/templates.h"
#include "store/activity.h"

#define ANCESTORS_MAX 16U
#define ROOM_MADE_MAX 3 /* others may take it, and a host gets back less than was promised */

static int draft_sandbox(const struct caller *caller, const struct sandbox_request *request,
			 struct sandbox *sandbox, struct error *err)
{
	*sandbox = (struct sandbox){
		.name = xstrdup(request->name),
		.state = SANDBOX_CREATING,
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
	if (scope_settle(caller, &sandbox->scope, err) < 0 ||
	    idle_policy_parse(sandbox->idle_policy, &(struct idle_policy){ 0 }, err) < 0 ||
	    check_env(sandbox->env, false, err) < 0 || check_metadata(sandbox->metadata, err) < 0 ||
	    check_length("name", request->name, 0, 256, err) < 0)
		return -1;
	return check_resources(&request->resources, err);
}

static json_t *meaning_of(const struct sandbox *sandbox, const struct sandbox_request *request)
{
	const struct resources *size = &sandbox->requested;
	const struct scope *scope = &sandbox->scope;
	json_t *owner = scope->project[0] || scope->user[0]
				? json_pack("[ss]", scope->project, scope->user)
				: NULL;
	json_t *later = request->snapshot || request->idle_policy
				? json_pack("[s? O?]", request->snapshot, request->idle_policy)
				: NULL;
	const struct lease *lease = request->lease;
	json_t *terms = lease ? json_pack("[IiIIO]", (json_int_t)lease->term_ms, lease->ending,
					  (json_int_t)lease->retention_ms,
					  (json_int_t)lease->ports_are_public, lease->notes)
			      : NULL;
	return json_pack("[s s? O O III O* o* o* o*]", sandbox->template, sandbox->name,
			 sandbox->env, sandbox->metadata, (json_int_t)size->vcpu,
			 (json_int_t)size->memory_mib, (json_int_t)size->disk_mib,
			 sandbox->network_policy, owner, later, terms);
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
	return sandbox_put(db, &row, err);
}

int sandbox_queue_create(struct control *control, struct sandbox *sandbox, const char *snapshot_id,
			 struct operation *operation, struct error *err)
{
	struct vm_size size = size_of(&sandbox->resolved);
	*operation = operation_new(sandbox, VERB_CREATE);
	text_copy(operation->snapshot_id, snapshot_id);
	text_copy(sandbox->node_id, control_member_id(control));
	sandbox->parcel[0] = 0;
	/* A snapshot has run at its size, and cannot be had in another. */
	struct node_info node;
	control_describe_node(control, &node);
	if (!snapshot_id[0] && check_vcpus(sandbox->resolved.vcpu, node.cpus, err) < 0)
		return -1;
	if (insert_sandbox(control->db, sandbox, err) < 0 ||
	    quotas_check(control->db, sandbox->org_id, true, err) < 0 ||
	    control->node->ops->reserve(control->node, sandbox->id, &size, err) < 0 ||
	    activity_note(control->db, sandbox->id, wall_ms(), wall_ms(), err) < 0)
		return -1;
	return operation_put(control->db, operation, err);
}

void sandbox_abandon_create(struct control *control, const char *sandbox_id)
{
	struct error err;
	/* In a cluster the commit may have been made all the same, which its runner finds out. */
	if (control->cluster)
		runner_kick(control, sandbox_id);
	else if (control->node->ops->change(control->node, sandbox_id, NODE_DESTROY, &err) < 0)
		log_error("%s: %s", sandbox_id, err.text);
}

static int base_on_snapshot(struct control *control, const struct caller *caller,
			    const struct sandbox_request *request, struct sandbox *sandbox,
			    struct snapshot *snapshot, struct error *err)
{
	const struct resources *asked = &sandbox->requested, *size = &snapshot->size;
	if (request->template)
		return error_field(err, "snapshot", "give a template or a snapshot, not both");
	if (snapshots_get(control, caller, "", request->snapshot, snapshot, err) < 0)
		return -1;
	if (snapshot->state != SNAPSHOT_READY)
		return error_set(err,
				 snapshot->state == SNAPSHOT_FAILED ? ERR_PRECONDITION : ERR_BUSY,
				 "snapshot %s is not ready: it is %s", snapshot->id,
				 snapshot_state_names[snapshot->state]);
	if (!resources_agree(asked, size))
		return error_field(err, "resources", "a sandbox has the size of its snapshot");

	if (!request->scope.project[0] && !request->scope.user[0])
		sandbox->scope = snapshot->scope;
	free(sandbox->template);
	sandbox->template = xstrdup(snapshot->template);
	sandbox->template_digest = snapshot->template_digest;
	sandbox->resolved = *size;
	json_object_update_missing(sandbox->env, snapshot->env);
	return check_env(sandbox->env, false, err);
}

static int settle_policy(struct control *control, struct sandbox *sandbox, json_t *usual,
			 struct error *err)
{
	if (sandbox->network_policy)
		return policies_check(control, sandbox, sandbox->network_policy, err);
	sandbox->network_policy = json_incref(usual);
	return 0;
}

/* SPACE accepts a create from an unknown template, and has its operation fail. */
static void fail_for_template(struct operation *operation, const char *template)
{
	operation->state = OPERATION_FAILED;
	operation->started_at = operation->completed_at = operation->created_at;
	text_copy(operation->error_code, error_code(ERR_PRECONDITION));
	text_print(operation->error_message, "there is no template '%s'", template);
	census_note_operation(operation);
}

static int try_create(struct control *control, const struct caller *caller,
		      const struct idempotency *idempotency, const struct sandbox_request *request,
		      struct operation *operation, struct resources *size, struct error *err)
{
	scoped(submission) submission = { 0 };
	struct sandbox *sandbox = &submission.sandbox;
	struct template_ref ref;
	if (draft_sandbox(caller, request, sandbox, err) < 0 ||
	    template_ref_parse(sandbox->template, &ref, err) < 0)
		return -1;
	int seen = submission_open(&submission, control, caller, idempotency, NULL,
				   meaning_of(sandbox, request), operation, err);
	if (seen)
		return lesser(seen, 0);

	scoped(snapshot) snapshot = { 0 };
	scoped(template) template = { 0 };
	scoped(variant) variant = { 0 };
	if (request->snapshot) {
		if (base_on_snapshot(control, caller, request, sandbox, &snapshot, err) < 0)
			return -1;
	} else if (templates_resolve(control, sandbox->org_id, &sandbox->scope, &ref, &template,
				     &variant, err) == 0) {
		sandbox->template_digest = variant.digest;
		if (templates_settle_size(&template, &variant, &sandbox->requested,
					  &sandbox->resolved, err) < 0)
			return -1;
	} else {
		if (err->kind != ERR_NOT_FOUND)
			return -1;
		*operation = operation_new(sandbox, VERB_CREATE);
		fail_for_template(operation, sandbox->template);
		if (operation_put(control->db, operation, err) < 0)
			return -1;
		return submission_commit(&submission, operation, err);
	}
	if (settle_policy(control, sandbox,
			  request->snapshot ? snapshot.network_policy : template.network_policy,
			  err) < 0)
		return -1;

	*size = sandbox->resolved;
	if (membership_check_open(control, err) < 0)
		return -1;
	if (!request->snapshot)
		pools_claim(control, &variant, sandbox);
	if (sandbox_queue_create(control, sandbox,
				 request->snapshot ? snapshot.id : variant.snapshot_id, operation,
				 err) == 0 &&
	    lease_grant(control->db, request->lease, sandbox->id, err) == 0 &&
	    submission_commit(&submission, operation, err) == 0) {
		if (!request->snapshot)
			pools_note_demand(&template, &ref, sandbox);
		return 0;
	}
	transaction_clear(&submission.transaction);
	sandbox_abandon_create(control, sandbox->id);
	return -1;
}

int sandboxes_create(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const struct sandbox_request *request,
		     struct operation *operation, struct error *err)
{
	struct resources size = { 0 };
	for (int made = 0;
	     try_create(control, caller, idempotency, request, operation, &size, err) < 0; made++)
		if (made == ROOM_MADE_MAX || !room_make(control, &size, err))
			return -1;
	return 0;
}

/* A request that is at fault still gets a node, which says what is wrong with it. */
int sandboxes_place(struct control *control, const struct caller *caller,
		    const struct sandbox_request *request, struct shortlist *nodes,
		    struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	scoped(snapshot) snapshot = { 0 };
	scoped(template) template = { 0 };
	scoped(variant) variant = { 0 };
	struct template_ref ref;
	struct error fault;
	struct need need = { .is_new = true };
	bool is_sound =
		draft_sandbox(caller, request, &sandbox, &fault) == 0 &&
		(request->snapshot
			 ? base_on_snapshot(control, caller, request, &sandbox, &snapshot,
					    &fault) == 0
			 : template_ref_parse(sandbox.template, &ref, &fault) == 0 &&
				   templates_resolve(control, sandbox.org_id, &sandbox.scope, &ref,
						     &template, &variant, &fault) == 0 &&
				   templates_settle_size(&template, &variant, &sandbox.requested,
							 &sandbox.resolved, &fault) == 0 &&
				   (!variant.snapshot_id[0] ||
				    snapshot_find(control->db, variant.snapshot_id, &snapshot,
						  &fault) == 0));
	if (is_sound) {
		need.order =
			(struct spare_order){ variant.image, .size = size_of(&sandbox.resolved) };
		text_copy(need.order.snapshot, snapshot.id);
		text_copy(need.platform, snapshot.has_memory ? snapshot.platform : "");
	}
	return fleet_choose(control, &need, nodes, err);
}

int sandboxes_change(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id, enum verb verb,
		     struct operation *operation, struct error *err)
{
	scoped(submission) submission = { 0 };
	int seen = submission_open(&submission, control, caller, idempotency, id,
				   json_pack("[s]", id), operation, err);
	if (seen)
		return lesser(seen, 0);
	*operation = operation_new(&submission.sandbox, verb);
	return queue_add(control->db, operation, NULL, err) < 0
		       ? -1
		       : submission_commit(&submission, operation, err);
}

/* A template that has been deleted allows nothing. */
static json_t *policy_of_template(struct db *db, const struct sandbox *sandbox, struct error *err)
{
	struct template_ref ref;
	scoped(template) template = { 0 };
	if (template_ref_parse(sandbox->template, &ref, err) == 0 &&
	    template_find_visible(db, sandbox->org_id, &sandbox->scope, ref.name, &template, err) ==
		    0)
		return json_incref(template.network_policy);
	return err->kind == ERR_NOT_FOUND ? json_object() : NULL;
}

static json_t *update_arguments(struct control *control, const struct sandbox *sandbox,
				const struct sandbox_update *update, struct error *err)
{
	json_auto_t *policy = policies_with_values(update->network_policy, sandbox->network_policy);
	if (check_metadata(update->metadata, err) < 0 ||
	    (update->idle_policy &&
	     idle_policy_parse(update->idle_policy, &(struct idle_policy){ 0 }, err) < 0) ||
	    (policy && policies_check(control, sandbox, policy, err) < 0) ||
	    policies_check_tag(sandbox->network_policy, update->policy_tag, err) < 0)
		return NULL;
	if (update->inherit_policy)
		policy = policy_of_template(control->db, sandbox, err);
	if (update->inherit_policy && !policy)
		return NULL;
	return json_pack("{sO* sO* sO* sO* ss*}", "lease_notes", update->lease_notes, "idle_policy",
			 update->idle_policy, "metadata", update->metadata, "network_policy",
			 policy, "policy_tag", update->policy_tag);
}

static int submit_update(struct submission *submission, const struct sandbox_update *update,
			 struct operation *operation, struct error *err)
{
	json_auto_t *arguments =
		update_arguments(submission->control, &submission->sandbox, update, err);
	*operation = operation_new(&submission->sandbox, VERB_UPDATE);
	if (!arguments || queue_add(submission->control->db, operation, arguments, err) < 0)
		return -1;
	return submission_commit(submission, operation, err);
}

int sandboxes_update(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id,
		     const struct sandbox_update *update, struct operation *operation,
		     struct error *err)
{
	scoped(submission) submission = { 0 };
	json_t *meaning = json_pack("[s O? O? b O*]", id, update->metadata, update->network_policy,
				    update->inherit_policy, update->idle_policy);
	int seen = submission_open(&submission, control, caller, idempotency, id, meaning,
				   operation, err);
	return seen ? lesser(seen, 0) : submit_update(&submission, update, operation, err);
}

int sandboxes_set_timeout(struct control *control, const struct caller *caller,
			  const struct idempotency *idempotency, const char *id,
			  const char *timeout, struct operation *operation, struct error *err)
{
	scoped(submission) submission = { 0 };
	int seen = submission_open(&submission, control, caller, idempotency, id,
				   json_pack("[ss]", id, timeout), operation, err);
	if (seen)
		return lesser(seen, 0);

	struct idle_policy policy;
	if (idle_policy_parse(submission.sandbox.idle_policy, &policy, err) < 0)
		return -1;
	json_auto_t *checked = idle_policy_of_timeout(timeout, NULL, err),
		    *changed = json_deep_copy(submission.sandbox.idle_policy);
	if (!checked)
		return error_field(err, "timeout", "%s", err->text);
	if (!idle_policy_timeout(&policy))
		return error_set(err, ERR_PRECONDITION,
				 "the sandbox's auto_lifecycle is not a single timeout; change it "
				 "with PATCH");
	json_object_set_new(json_array_get(json_object_get(changed, "stages"), 0), "at",
			    json_string(timeout));
	return submit_update(&submission, &(struct sandbox_update){ .idle_policy = changed },
			     operation, err);
}

struct idle_timeout sandboxes_timeout(struct control *control, const struct sandbox *sandbox)
{
	struct idle_policy policy;
	struct activity activity = { 0 };
	struct error err;
	const struct idle_stage *stage = idle_policy_parse(sandbox->idle_policy, &policy, &err) < 0
						 ? NULL
						 : idle_policy_timeout(&policy);
	if (!stage)
		return (struct idle_timeout){ 0 };
	bool expires = stage->action == IDLE_DELETE &&
		       activity_find(control->db, sandbox->id, &activity, &err) == 0;
	return (struct idle_timeout){
		stage->after_ms,
		idle_action_names[stage->action],
		expires ? lesser(activity.accessed_at + stage->after_ms, LATEST_TIME_MS) : 0,
	};
}

static int check_in_memory(const struct sandbox *sandbox, struct error *err)
{
	if (sandbox->state != SANDBOX_RUNNING && sandbox->state != SANDBOX_PAUSED)
		return refuse_not_running(sandbox, err);
	return 0;
}

int sandboxes_measure(struct control *control, const struct caller *caller, const char *id,
		      struct node_usage *usage, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(control, caller, id, &sandbox, err) < 0 ||
	    check_in_memory(&sandbox, err) < 0)
		return -1;
	return control->node->ops->measure(control->node, id, usage, err);
}

int sandboxes_read_console(struct control *control, const struct caller *caller, const char *id,
			   struct buffer *text, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(control, caller, id, &sandbox, err) < 0 ||
	    (sandbox.state != SANDBOX_FAILED && check_in_memory(&sandbox, err) < 0))
		return -1;
	return control->node->ops->read_console(control->node, id, text, err);
}

int sandboxes_recall_usage(struct control *control, const struct caller *caller, const char *id,
			   struct usage_history *history, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(control, caller, id, &sandbox, err) < 0)
		return -1;
	if (sandbox.state != SANDBOX_RUNNING)
		return refuse_not_running(&sandbox, err);
	return control->node->ops->recall_usage(control->node, id, history, err);
}

int operations_of_sandbox(struct control *control, const struct caller *caller, const char *id,
			  int64_t from_place, struct records *operations, struct error *err)
{
	return operation_list_from(control->db, caller->org_id, &caller->scope, id, from_place,
				   operations, err);
}

int sandboxes_get(struct control *control, const struct caller *caller, const char *id,
		  struct sandbox *sandbox, struct error *err)
{
	if (sandbox_find(control->db, id, sandbox, err) < 0)
		return -1;
	return caller_reaches(caller, sandbox->org_id, &sandbox->scope) &&
			       (caller->admin || !text_equal(sandbox->template, SHARED_WORKBENCH))
		       ? 0
		       : error_set(err, ERR_NOT_FOUND, "no such sandbox");
}

int sandboxes_list(struct control *control, const struct caller *caller, const struct page *page,
		   struct records *sandboxes, struct error *err)
{
	return sandbox_list(control->db, caller->org_id, &caller->scope, page, sandboxes, err);
}

int operations_get(struct control *control, const struct caller *caller, const char *id,
		   int64_t deadline, struct operation *operation, struct error *err)
{
	struct news_mark mark = { 0 };
	for (;;) {
		if (operation_find(control->db, id, operation, err) < 0)
			return -1;
		if (!caller_reaches(caller, operation->org_id, &operation->scope))
			return error_set(err, ERR_NOT_FOUND, "no such operation");
		/* The first reading tells whose news to wait for. */
		if (operation->completed_at || now_ms() >= deadline ||
		    (mark.desk && !news_await(control, mark, deadline)))
			return 0;
		mark = news_mark(operation->sandbox_id);
	}
}

bool is_held_here(const struct control *control, const struct sandbox *sandbox)
{
	return text_equal(sandbox->node_id, control_member_id(control));
}

int check_held_here(const struct control *control, const struct sandbox *sandbox, struct error *err)
{
	return is_held_here(control, sandbox)
		       ? 0
		       : error_set(err, ERR_UNAVAILABLE,
				   control_is(control, ROLE_API)
					   ? "the sandbox has no node at present"
					   : "the sandbox has moved to another node");
}

int refuse_not_running(const struct sandbox *sandbox, struct error *err)
{
	enum sandbox_state state = sandbox->state;
	error_set(err, ERR_CONFLICT, "the sandbox is %s%s%s", sandbox_state_names[state],
		  sandbox->reason[0] ? ": " : "", sandbox->reason);
	error_add_detail(err, "reason", "sandbox_not_running");
	error_add_detail(err, "state", "%s", sandbox_state_names[state]);
	if (state == SANDBOX_FAILED && sandbox->reason_code[0])
		error_add_detail(err, "state_reason", "%s", sandbox->reason_code);
	bool stopped = state == SANDBOX_STOPPED || state == SANDBOX_STOPPING;
	if (state != SANDBOX_DELETING && state != SANDBOX_FAILED && !sandbox_is_coming_up(state))
		error_add_detail(err, "wake", "POST /v1/sandboxes/%s:%s", sandbox->id,
				 stopped ? "start" : "wake");
	return -1;
}
