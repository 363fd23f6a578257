/* Holds each request against the policy's methods, paths, git rules and exclusive credentials. */
#include <utlist.h>

#include "gateway/approvals.h"
#include "gateway/gateway.h"
#include "gateway/requests/exchange_private.h"
#include "policy/exclusive.h"

#define GIT_BODY_MAX KIB(256)

static struct exchange *admitted;

static int refuse_credential(struct exchange *exchange, const char *place, const char *name,
			     struct error *err)
{
	text_copy(exchange->verdict.rule, "exclusive");
	return error_set(
		err, ERR_FORBIDDEN,
		"%s takes only the sandbox's own credential, and the request has another in "
		"%s%.100s",
		exchange->to.name, place, name);
}

static int check_exclusive(struct exchange *exchange, struct error *err)
{
	const struct credential_rules *rules = &settings.policy->credentials;
	const char *host = exchange->to.name;
	if (!credential_rules_are_exclusive(rules, host))
		return 0;
	const struct h1_head *head = &exchange->as_sent;
	for (size_t i = 0; i < head->field_count; i++) {
		const struct h1_field *field = &head->fields[i];
		if (header_has_own_credential(rules, host, field->name, field->value))
			return refuse_credential(exchange, "the header ", field->name, err);
	}
	if (query_has_own_credential(head->target))
		return refuse_credential(exchange, "its query", "", err);
	return 0;
}

static void gather_facts(struct exchange *exchange)
{
	const struct envelope *request = exchange->request;
	exchange->facts = request_facts_of(request->head.method, request->head.target);
	exchange->facts.is_websocket = exchange->is_websocket;
	FOREACH_FIELD(field, request)
		exchange->facts.overrides_method |= header_overrides_method(field->name);
}

static int judge(struct exchange *exchange, struct error *err)
{
	const struct policy *policy = settings.policy;
	if (policy_judge(policy, &exchange->to, &exchange->verdict, err) < 0)
		return -1;
	if (!policy->has_narrow_selectors)
		return 0;
	return policy_judge_request(policy, &exchange->to, &exchange->facts, &exchange->verdict,
				    err);
}

/* Whether a git rule would allow the request if its body were harmless. */
static bool depends_on_git_body(const struct exchange *exchange, enum git_action action)
{
	if ((action != GIT_PUSH && action != GIT_LFS_BATCH) || !exchange->request->has_body)
		return false;
	struct request_facts at_best = exchange->facts;
	at_best.git_body = &(struct git_body){ .is_download = true };
	return policy_judge_request(settings.policy, &exchange->to, &at_best,
				    &(struct verdict){ 0 }, &(struct error){ 0 }) == 0;
}

static int read_git_body(struct exchange *exchange, enum git_action action, struct error *err)
{
	if (h1_get(&exchange->request->head, "Content-Encoding"))
		return error_set(err, ERR_FORBIDDEN,
				 "a git rule cannot see into a compressed body");
	enum git_body_result result = GIT_BODY_INCOMPLETE;
	while (result == GIT_BODY_INCOMPLETE) {
		/* Waiting for twice as much each time keeps a trickle from being parsed anew for
		 * each byte. */
		size_t parsed = exchange->read_ahead.len;
		do
			if (exchange_read_ahead(exchange, GIT_BODY_MAX, err) < 0)
				return -1;
		while (exchange->read_ahead.len < 2 * parsed && !exchange->is_all_read_ahead &&
		       exchange->read_ahead.len <= GIT_BODY_MAX);
		result = git_body_parse(action, buffer_bytes(&exchange->read_ahead),
					exchange->is_all_read_ahead, &exchange->git_body);
	}
	if (result == GIT_BODY_MALFORMED)
		return error_set(err, ERR_FORBIDDEN,
				 "a git rule cannot read this body; is it a signed push?");
	exchange->facts.git_body = &exchange->git_body;
	return 0;
}

static bool has_left(void *channel)
{
	struct channel *guest = channel;
	return guest->ops->peer_has_left(guest);
}

static int ask_person(struct exchange *exchange, struct error *err)
{
	const struct applicant applicant = { &exchange->to, &exchange->facts, has_left,
					     exchange->guest };
	if (approval_seek(&applicant, err) == 0)
		return 0;
	text_copy(exchange->verdict.rule, "approval");
	return -1;
}

int exchange_admit(struct exchange *exchange, struct error *err)
{
	gather_facts(exchange);
	if (check_exclusive(exchange, err) < 0)
		return -1;
	if (judge(exchange, err) == 0)
		return 0;
	enum git_action action =
		git_request_of(exchange->facts.method, exchange->facts.target).action;
	if (depends_on_git_body(exchange, action) && read_git_body(exchange, action, err) < 0)
		return -1;
	if (ask_person(exchange, err) < 0)
		return -1;
	return judge(exchange, err);
}

static int judge_at_origin(struct exchange *exchange, struct error *err)
{
	const struct uplink *uplink = exchange->origin.uplink;
	if (check_exclusive(exchange, err) < 0)
		return -1;
	if (!settings.policy->has_narrow_selectors && !uplink->to.is_approved)
		return 0;
	exchange->verdict.by_name = uplink->verdict.by_name;
	return policy_judge_request_at(settings.policy, &exchange->to, &exchange->facts,
				       uplink->address, uplink->address_is_own, &exchange->verdict,
				       err);
}

/* Nothing waits between the verdict and joining the list, so no new policy can slip in. */
int exchange_admit_at_origin(struct exchange *exchange, struct error *err)
{
	if (judge_at_origin(exchange, err) < 0)
		return -1;
	DL_APPEND(admitted, exchange);
	return 0;
}

void exchange_end_admission(struct exchange *exchange)
{
	if (exchange->prev)
		DL_DELETE(admitted, exchange);
	exchange->prev = NULL;
}

void exchanges_recheck(void)
{
	for (struct exchange *exchange = admitted; exchange; exchange = exchange->next) {
		struct error why;
		if (exchange->is_cut || exchange->origin.uplink->cut ||
		    judge_at_origin(exchange, &why) == 0)
			continue;
		error_wrap(&why, "cut by a change of policy");
		exchange_cut(exchange, &why);
	}
}
