#include "control/sandboxes.h"

#include "base/log.h"
#include "control/limits.h"
#include "control/policies.h"
#include "control/private.h"
#include "control/templates.h"

#define QUEUED_PER_SANDBOX 64

static int resolve_resource(const char *field, int64_t asked, int64_t min, int64_t max,
			    uint64_t otherwise, int64_t *requested, int64_t *resolved,
			    struct error *err)
{
	*requested = asked == UNSET ? 0 : asked;
	*resolved = asked == UNSET ? (int64_t)otherwise : asked;
	return check_range(field, *resolved, min, max, err);
}

static int draft_sandbox(const struct caller *caller, const struct sandbox_request *request,
			 struct sandbox *sandbox, struct error *err)
{
	*sandbox = (struct sandbox){
		.name = xstrdup(request->name),
		.state = SANDBOX_CREATING,
		.scope = request->scope,
		.network_policy = json_incref(request->network_policy),
		.template = xstrdup(request->template ? request->template : SEED_TEMPLATE),
		.env = request->env ? json_incref(request->env) : json_object(),
		.metadata = request->metadata ? json_incref(request->metadata) : json_object(),
		.created_at = wall_ms(),
		.updated_at = wall_ms(),
	};
	text_copy(sandbox->id, id_new("sbx_").text);
	text_copy(sandbox->org_id, caller->org_id);
	text_copy(sandbox->key_id, caller->key_id);
	const struct resources *asked = &request->resources;
	struct resources *requested = &sandbox->requested, *resolved = &sandbox->resolved;
	if (scope_settle(caller, &sandbox->scope, err) < 0 ||
	    check_env(sandbox->env, false, err) < 0 || check_metadata(sandbox->metadata, err) < 0 ||
	    check_length("name", request->name, 0, 256, err) < 0 ||
	    resolve_resource("resources.vcpu", asked->vcpu, 1, 32, default_vm_size.vcpu,
			     &requested->vcpu, &resolved->vcpu, err) < 0 ||
	    resolve_resource("resources.memory_mib", asked->memory_mib, 512, 8192,
			     default_vm_size.memory_mib, &requested->memory_mib,
			     &resolved->memory_mib, err) < 0)
		return -1;
	return resolve_resource("resources.disk_mib", asked->disk_mib, 1, 131072,
				default_vm_size.disk_mib, &requested->disk_mib, &resolved->disk_mib,
				err);
}

static json_t *meaning_of(const struct sandbox *sandbox)
{
	const struct resources *size = &sandbox->requested;
	const struct scope *scope = &sandbox->scope;
	json_t *owner = scope->project[0] || scope->user[0]
				? json_pack("[ss]", scope->project, scope->user)
				: NULL;
	return json_pack("[s s? O O III O* o*]", sandbox->template, sandbox->name, sandbox->env,
			 sandbox->metadata, (json_int_t)size->vcpu, (json_int_t)size->memory_mib,
			 (json_int_t)size->disk_mib, sandbox->network_policy, owner);
}

static struct operation operation_new(const struct sandbox *sandbox, enum verb verb)
{
	struct operation operation = {
		.verb = verb,
		.scope = sandbox->scope,
		.created_at = wall_ms(),
		.updated_at = wall_ms(),
	};
	text_copy(operation.id, id_new("op_").text);
	text_copy(operation.org_id, sandbox->org_id);
	text_copy(operation.sandbox_id, sandbox->id);
	return operation;
}

static int commit_operation(struct control *control, struct transaction *transaction,
			    struct replay *replay, const struct operation *operation,
			    struct error *err)
{
	if (replay_remember(control, replay, operation->id, err) < 0 ||
	    transaction_commit(transaction, err) < 0)
		return -1;
	runner_kick(control, operation->sandbox_id);
	return 0;
}

/* SPACE accepts a create from an unknown template, and has its operation fail. */
static void fail_for_template(struct operation *operation, const char *template)
{
	operation->state = OPERATION_FAILED;
	operation->started_at = operation->completed_at = operation->created_at;
	text_copy(operation->error_code, error_code(ERR_PRECONDITION));
	text_print(operation->error_message, "there is no template '%s'", template);
}

int sandboxes_create(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const struct sandbox_request *request,
		     struct operation *operation, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	scoped(transaction) transaction = { 0 };
	struct template_ref ref;
	if (draft_sandbox(caller, request, &sandbox, err) < 0 ||
	    template_ref_parse(sandbox.template, &ref, err) < 0 ||
	    transaction_begin(&transaction, control->db, DURABLE, err) < 0)
		return -1;
	struct replay replay;
	int seen = replay_check(control, caller, idempotency, meaning_of(&sandbox), &replay, err);
	if (seen)
		return seen < 0 ? -1
				: operation_find(control->db, replay.result_id, operation, err);

	*operation = operation_new(&sandbox, VERB_CREATE);
	struct template template = { 0 };
	if (templates_resolve(control, &ref, &template, err) < 0) {
		fail_for_template(operation, sandbox.template);
		if (err->kind != ERR_NOT_FOUND || operation_put(control->db, operation, err) < 0)
			return -1;
		return commit_operation(control, &transaction, &replay, operation, err);
	}
	sandbox.template_digest = template.digest;
	if (sandbox.network_policy
		    ? policies_check(control, &sandbox, sandbox.network_policy, err) < 0
		    : !(sandbox.network_policy = template_policy(control->db, ref.name, err)))
		return -1;

	struct node *node = control->node;
	struct vm_size size = size_of(&sandbox.resolved);
	if (node->ops->reserve(node, sandbox.id, &size, err) < 0)
		return -1;
	if (sandbox_put(control->db, &sandbox, err) == 0 &&
	    operation_put(control->db, operation, err) == 0 &&
	    commit_operation(control, &transaction, &replay, operation, err) == 0)
		return 0;
	transaction_clear(&transaction);
	struct error also;
	if (node->ops->change(node, sandbox.id, NODE_DESTROY, &also) < 0)
		log_error("%s: %s", sandbox.id, also.text);
	return -1;
}

static int enqueue(struct db *db, const struct sandbox *sandbox, enum verb verb,
		   const json_t *arguments, struct operation *operation, struct error *err)
{
	scoped(records) queue = { 0 };
	if (operation_list_unfinished(db, sandbox->id, &queue, err) < 0)
		return -1;
	/* Asking again for what is already last in line joins it. */
	const struct operation *last =
		queue.count ? (struct operation *)queue.items + queue.count - 1 : NULL;
	if (last && last->verb == verb && !arguments) {
		*operation = *last;
		return 0;
	}
	if (last && last->verb == VERB_DELETE)
		return error_set(err, ERR_CONFLICT, "the sandbox is being deleted");
	if (queue.count >= QUEUED_PER_SANDBOX && verb != VERB_DELETE)
		return error_set(err, ERR_RATE_LIMITED,
				 "the sandbox already has %d operations waiting",
				 QUEUED_PER_SANDBOX);
	*operation = operation_new(sandbox, verb);
	if (operation_next_place(db, sandbox->id, &operation->place, err) < 0 ||
	    operation_put(db, operation, err) < 0)
		return -1;
	return arguments ? operation_set_arguments(db, operation->id, arguments, err) : 0;
}

int sandboxes_change(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id, enum verb verb,
		     struct operation *operation, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, control->db, DURABLE, err) < 0)
		return -1;
	struct replay replay;
	int seen = replay_check(control, caller, idempotency, json_pack("[s]", id), &replay, err);
	if (seen)
		return seen < 0 ? -1
				: operation_find(control->db, replay.result_id, operation, err);
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(control, caller, id, &sandbox, err) < 0 ||
	    enqueue(control->db, &sandbox, verb, NULL, operation, err) < 0)
		return -1;
	return commit_operation(control, &transaction, &replay, operation, err);
}

static json_t *update_arguments(struct control *control, const struct sandbox *sandbox,
				const struct sandbox_update *update, struct error *err)
{
	struct template_ref ref;
	json_auto_t *policy = json_incref(update->network_policy);
	if (check_metadata(update->metadata, err) < 0 ||
	    (policy && policies_check(control, sandbox, policy, err) < 0) ||
	    policies_check_tag(sandbox->network_policy, update->policy_tag, err) < 0)
		return NULL;
	if (update->inherit_policy && (template_ref_parse(sandbox->template, &ref, err) < 0 ||
				       !(policy = template_policy(control->db, ref.name, err))))
		return NULL;
	return json_pack("{sO* sO* ss*}", "metadata", update->metadata, "network_policy", policy,
			 "policy_tag", update->policy_tag);
}

int sandboxes_update(struct control *control, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id,
		     const struct sandbox_update *update, struct operation *operation,
		     struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, control->db, DURABLE, err) < 0)
		return -1;

	struct replay replay;
	json_t *meaning = json_pack("[s O? O? b]", id, update->metadata, update->network_policy,
				    update->inherit_policy);
	int seen = replay_check(control, caller, idempotency, meaning, &replay, err);
	if (seen)
		return seen < 0 ? -1
				: operation_find(control->db, replay.result_id, operation, err);

	scoped(sandbox) sandbox = { 0 };
	json_auto_t *arguments = NULL;
	if (sandboxes_get(control, caller, id, &sandbox, err) < 0 ||
	    !(arguments = update_arguments(control, &sandbox, update, err)) ||
	    enqueue(control->db, &sandbox, VERB_UPDATE, arguments, operation, err) < 0)
		return -1;
	return commit_operation(control, &transaction, &replay, operation, err);
}

int sandboxes_get(struct control *control, const struct caller *caller, const char *id,
		  struct sandbox *sandbox, struct error *err)
{
	if (sandbox_find(control->db, id, sandbox, err) < 0)
		return -1;
	return caller_reaches(caller, sandbox->org_id, &sandbox->scope)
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
	do {
		if (operation_find(control->db, id, operation, err) < 0)
			return -1;
		if (!caller_reaches(caller, operation->org_id, &operation->scope))
			return error_set(err, ERR_NOT_FOUND, "no such operation");
	} while (!operation->completed_at &&
		 runner_await_change(control, operation->sandbox_id, deadline));
	return 0;
}

int refuse_not_running(const struct sandbox *sandbox, struct error *err)
{
	enum sandbox_state state = sandbox->state;
	error_set(err, ERR_CONFLICT, "the sandbox is %s", sandbox_state_names[state]);
	error_add_detail(err, "reason", "sandbox_not_running");
	error_add_detail(err, "state", "%s", sandbox_state_names[state]);
	bool stopped = state == SANDBOX_STOPPED || state == SANDBOX_STOPPING;
	if (state != SANDBOX_DELETING && state != SANDBOX_FAILED && !sandbox_is_coming_up(state))
		error_add_detail(err, "wake", "POST /v1/sandboxes/%s:%s", sandbox->id,
				 stopped ? "start" : "wake");
	return -1;
}
