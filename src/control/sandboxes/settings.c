#include "control/sandboxes/settings.h"

#include "base/clock.h"
#include "control/egress/neighbour_rules.h"
#include "control/sandboxes/idle/idle_policy.h"
#include "control/sandboxes/queue.h"
#include "store/tables/sandboxes/expiry.h"

/* A template that has been deleted allows nothing. */
static json_t *policy_of_template(struct db *db, const struct sandbox *sandbox, struct error *err)
{
	struct template_ref ref;
	if (template_ref_parse(sandbox->template, &ref, err) < 0)
		return NULL;
	scoped(template) template = { 0 };
	if (template_find_visible(db, sandbox->org_id, &sandbox->scope, ref.name, &template, err) ==
	    0)
		return json_incref(template.network_policy);
	return err->kind == ERR_NOT_FOUND ? json_object() : NULL;
}

static int check_update(struct sandboxes *sandboxes, const struct sandbox *sandbox,
			const struct sandbox_update *update, json_t *policy, struct error *err)
{
	struct idle_policy parsed;
	if (check_metadata(update->metadata, err) < 0)
		return -1;
	if (update->idle_policy && idle_policy_parse(update->idle_policy, &parsed, err) < 0)
		return -1;
	if (policy && policies_check(sandboxes->policies, sandbox, policy, err) < 0)
		return -1;
	if (policies_check_tag(sandbox->network_policy, update->policy_tag, err) < 0)
		return -1;
	return update->resize ? resize_check(sandboxes, sandbox, update->resize, err) : 0;
}

static int submit_resize(struct submission *submission, const struct resize_request *resize,
			 json_t *arguments, struct operation *operation, struct error *err)
{
	struct db *db = submission->operations->db;
	const struct sandbox *sandbox = &submission->sandbox;
	json_object_update_new(arguments, resize_as_arguments(resize));
	*operation = submission_operation(submission, VERB_RESIZE);
	if (queue_add(db, operation, arguments, err) < 0)
		return -1;
	if (resize->restart && resize_queue_restart(db, sandbox, operation, err) < 0)
		return -1;
	return submission_commit(submission, operation, err);
}

static int submit_update(struct sandboxes *sandboxes, struct submission *submission,
			 const struct sandbox_update *update, struct operation *operation,
			 struct error *err)
{
	const struct sandbox *sandbox = &submission->sandbox;
	json_auto_t *policy = policies_with_values(update->network_policy, sandbox->network_policy);
	if (neighbour_rules_pin(sandboxes->db, sandbox, policy, sandbox->network_policy, err) < 0)
		return -1;
	if (check_update(sandboxes, sandbox, update, policy, err) < 0)
		return -1;
	if (update->inherit_policy) {
		json_decref(policy);
		policy = policy_of_template(sandboxes->db, sandbox, err);
		if (!policy)
			return -1;
	}
	// clang-format off
	json_auto_t *arguments = json_pack("{sO* sO* so* ss*}",
		"idle_policy", update->idle_policy,
		"metadata", update->metadata,
		"network_policy", policies_with_wording(policy, update->policy_wording),
		"policy_tag", update->policy_tag);
	// clang-format on
	if (update->resize)
		return submit_resize(submission, update->resize, arguments, operation, err);
	*operation = submission_operation(submission, VERB_UPDATE);
	return submission_queue(submission, operation, arguments, err);
}

static int try_update(struct sandboxes *sandboxes, const struct caller *caller,
		      const struct idempotency *idempotency, const char *id,
		      const struct sandbox_update *update, struct operation *operation,
		      struct error *err)
{
	scoped(submission) submission = { sandboxes->operations };
	json_t *resize = update->resize ? resize_as_arguments(update->resize) : NULL;
	json_t *meaning =
		json_pack("[s O? O? b O* o*]", id, update->metadata, update->network_policy,
			  update->inherit_policy, update->idle_policy, resize);
	enum request_status status =
		submission_open(&submission, caller, idempotency, id, meaning, operation, err);
	if (status != REQUEST_NEW)
		return submission_result(status);
	return submit_update(sandboxes, &submission, update, operation, err);
}

int sandboxes_update(struct sandboxes *sandboxes, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id,
		     const struct sandbox_update *update, struct operation *operation,
		     struct error *err)
{
	if (try_update(sandboxes, caller, idempotency, id, update, operation, err) == 0)
		return 0;
	if (!update->resize || !resize_make_room(sandboxes, id, update->resize, err))
		return -1;
	return try_update(sandboxes, caller, idempotency, id, update, operation, err);
}

int sandboxes_set_timeout(struct sandboxes *sandboxes, const struct caller *caller,
			  const struct idempotency *idempotency, const char *id,
			  const char *timeout, struct operation *operation, struct error *err)
{
	scoped(submission) submission = { sandboxes->operations };
	enum request_status status =
		submission_open(&submission, caller, idempotency, id,
				json_pack("[ss]", id, timeout), operation, err);
	if (status != REQUEST_NEW)
		return submission_result(status);

	struct idle_policy policy;
	if (idle_policy_parse(submission.sandbox.idle_policy, &policy, err) < 0)
		return -1;
	json_auto_t *checked = idle_policy_of_timeout(timeout, NULL, err);
	if (!checked)
		return error_field(err, "timeout", "%s", err->text);
	if (!idle_policy_timeout(&policy))
		return error_set(err, ERR_PRECONDITION,
				 "the sandbox's auto_lifecycle is not a single timeout; change it "
				 "with PATCH");

	json_auto_t *changed = json_deep_copy(submission.sandbox.idle_policy);
	json_t *stage = json_array_get(json_object_get(changed, "stages"), 0);
	json_object_set_new(stage, "at", json_string(timeout));
	const struct sandbox_update update = { .idle_policy = changed };
	return submit_update(sandboxes, &submission, &update, operation, err);
}

struct idle_timeout sandboxes_timeout(struct sandboxes *sandboxes, const struct sandbox *sandbox)
{
	struct idle_timeout timeout = { 0 };
	struct idle_policy policy;
	struct error err;
	if (idle_policy_parse(sandbox->idle_policy, &policy, &err) < 0)
		return timeout;
	const struct idle_stage *stage = idle_policy_timeout(&policy);
	if (!stage)
		return timeout;
	timeout.after_ms = stage->after_ms;
	timeout.action = idle_action_names[stage->action];

	struct expiry expiry = { 0 };
	if (stage->action == IDLE_DELETE &&
	    expiry_find(sandboxes->db, sandbox->id, &expiry, &err) == 0)
		timeout.expires_at = lesser(expiry.accessed_at + stage->after_ms, LATEST_TIME_MS);
	return timeout;
}
