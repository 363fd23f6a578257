#include "control/sandboxes/answers.h"

#include "base/clock.h"
#include "control/egress/approval_steps.h"
#include "control/sandboxes/execution/workflows.h"

#define UPDATE_ATTEMPTS \
	20 /* more than a sandbox has questions, all of which may be answered at once */

int answers_list(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		 const struct page *page, struct records *found, struct error *err)
{
	const struct approval_filter filter = { caller->org_id, &caller->scope, caller->admin,
						sandbox_id };
	return approval_list(sandboxes->db, &filter, page, found, err);
}

static int refuse_unknown(struct error *err)
{
	return error_set(err, ERR_NOT_FOUND, "no such question waits for an answer");
}

static int find_pending(struct db *db, const struct caller *caller, const char *id,
			struct approval *approval, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (approval_find(db, id, approval, err) < 0 ||
	    caller_find_sandbox(db, caller, approval->sandbox_id, &sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? refuse_unknown(err) : -1;
	if (approval->state != APPROVAL_PENDING || wall_ms() >= approval->expires_at)
		return refuse_unknown(err);
	return 0;
}

static int record_answer(struct db *db, const struct caller *caller, const char *id,
			 enum approval_action answer, struct error *err)
{
	scoped(approval) approval = { 0 };
	if (find_pending(db, caller, id, &approval, err) < 0)
		return -1;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, approval.sandbox_id, err) < 0)
		return -1;
	scoped(approval) latest = { 0 };
	if (find_pending(db, caller, id, &latest, err) < 0)
		return -1;
	latest.state = answer == APPROVAL_REFUSED ? APPROVAL_REJECTED : APPROVAL_GRANTED;
	if (approval_put(db, &latest, err) < 0)
		return -1;
	if (approval_note(db, &latest, answer, caller->key_id, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static int note_approved(struct db *db, const struct caller *caller,
			 const struct approval *approval, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, approval->sandbox_id, err) < 0)
		return -1;
	if (approval_note(db, approval, APPROVAL_APPROVED, caller->key_id, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static bool selects_host(const struct selector *selector, const char *host)
{
	uint32_t address;
	if (!address_parse(host, &address))
		return selector->pattern && pattern_matches(selector->pattern, host);
	return !selector->pattern && selector->range.first <= address &&
	       address <= selector->range.last;
}

static bool has_narrow_rule(const struct policy *policy, const char *host)
{
	FOREACH_SELECTOR(selector, &policy->allow)
		if (selector->is_narrow && selects_host(selector, host))
			return true;
	return false;
}

/* One answer must not undo the care of rules that allow only some of a host's requests. */
static json_t *selector_for(const struct policy *policy, const struct approval *approval,
			    const struct consent *consent)
{
	bool is_address = address_parse(approval->host, &(uint32_t){ 0 });
	json_t *selector = json_pack("{ss s[i]}", is_address ? "ip" : "domain", approval->host,
				     "ports", (int)approval->port);
	bool is_narrow = consent->narrow || has_narrow_rule(policy, approval->host);
	if (is_narrow && approval->method[0])
		json_object_update_new(selector,
				       json_pack("{s[s] s[s]}", "methods", approval->method,
						 "paths", approval->path));
	return selector;
}

static void add_allow_rule(json_t *policy, json_t *selector)
{
	json_t *egress = json_object_get(policy, "egress");
	if (!json_is_array(json_object_get(egress, "allow")))
		json_object_set_new(egress, "allow", json_array());
	json_t *allow = json_object_get(egress, "allow");
	for (size_t i = 0; i < json_array_size(allow); i++)
		if (json_equal(json_array_get(allow, i), selector))
			return;
	json_array_append(allow, selector);
}

/* ERR_PRECONDITION if the policy has changed meanwhile. */
static int try_to_allow(struct sandboxes *sandboxes, const struct caller *caller,
			const struct approval *approval, const struct consent *consent,
			struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (caller_find_sandbox(sandboxes->db, caller, approval->sandbox_id, &sandbox, err) < 0)
		return -1;
	owned(policy) parsed = policies_join(sandboxes->policies, sandbox.network_policy, err);
	if (!parsed)
		return -1;
	if (!parsed->asks)
		return refuse_unknown(err);

	json_auto_t *selector = selector_for(parsed, approval, consent);
	if (json_object_get(selector, "paths") && text_equal(approval->path, "/"))
		return error_set(err, ERR_INVALID,
				 "a rule for / would cover every path of the host");
	json_auto_t *rules = policies_without_wording(sandbox.network_policy);
	json_auto_t *changed = json_deep_copy(rules);
	add_allow_rule(changed, selector);
	const struct policy_tag tag = policies_tag(sandbox.network_policy);
	const struct sandbox_update update = { .network_policy = changed, .policy_tag = tag.text };
	return workflow_update(sandboxes, caller, sandbox.id, &update, err);
}

static int allow_for_good(struct sandboxes *sandboxes, const struct caller *caller,
			  const struct approval *approval, const struct consent *consent,
			  struct error *err)
{
	for (int attempt = 0; attempt < UPDATE_ATTEMPTS; attempt++) {
		if (try_to_allow(sandboxes, caller, approval, consent, err) == 0)
			return 0;
		if (err->kind == ERR_INVALID)
			return error_wrap(err,
					  "no rule can say this, so it can only be approved once");
		if (err->kind != ERR_PRECONDITION)
			break;
	}
	return -1;
}

int answers_approve(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
		    const struct consent *consent, struct error *err)
{
	if (consent->once)
		return record_answer(sandboxes->db, caller, id, APPROVAL_APPROVED_ONCE, err);
	scoped(approval) approval = { 0 };
	if (find_pending(sandboxes->db, caller, id, &approval, err) < 0)
		return -1;
	if (allow_for_good(sandboxes, caller, &approval, consent, err) < 0)
		return -1;
	if (record_answer(sandboxes->db, caller, id, APPROVAL_APPROVED, err) == 0)
		return 0;
	/* The new rule lets the request go, so its gateway may have withdrawn the question already.
	 */
	return err->kind == ERR_NOT_FOUND ? note_approved(sandboxes->db, caller, &approval, err)
					  : -1;
}

int answers_reject(struct sandboxes *sandboxes, const struct caller *caller, const char *id,
		   struct error *err)
{
	return record_answer(sandboxes->db, caller, id, APPROVAL_REFUSED, err);
}
