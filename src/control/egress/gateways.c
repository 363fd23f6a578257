#include "control/egress/gateways.h"

#include "control/common/counters.h"

/* A machine that is no sandbox, such as a template that boots, gets a policy that denies all. */
static int send_policy(void *arg, const char *sandbox_id, struct buffer *json, struct error *err)
{
	struct gateways *gateways = arg;
	owned(egress_context) context = egress_contexts_get(gateways->contexts, sandbox_id, err);
	if (!context && err->kind != ERR_NOT_FOUND)
		return -1;
	owned(policy) policy = context ? policy_hold(context->policy) : policies_deny_all();
	json_auto_t *source = json_copy(policy->source);
	json_object_set_new(source, GATEWAY_IN_CLUSTER,
			    json_boolean(gateways->lender.secrets->sync->gateways_must_recheck));
	json_write(source, json);
	return 0;
}

static int find_traffic_terms(void *arg, const char *sandbox_id, struct traffic_terms *terms,
			      struct error *err)
{
	struct gateways *gateways = arg;
	owned(egress_context) context = egress_contexts_get(gateways->contexts, sandbox_id, err);
	if (!context && err->kind != ERR_NOT_FOUND)
		return -1;
	*terms = context ? context->traffic : (struct traffic_terms){ TRAFFIC_PLAIN };
	return 0;
}

/* A denied host gets a certificate too, or the guest could not be told why it is denied. Only this
 * sandbox's gateway can show the certificate to a guest. */
static int certify(void *arg, const char *sandbox_id, const char *host, struct certificate *leaf,
		   struct error *err)
{
	struct gateways *gateways = arg;
	owned(egress_context) context = egress_contexts_get(gateways->contexts, sandbox_id, err);
	if (!context)
		return -1;
	if (!context->policy->intercepts && context->traffic.mode != TRAFFIC_REPLAYED)
		return error_set(err, ERR_FORBIDDEN, "the policy has tls_interception off");
	if (!host_is_normalised(host))
		return error_set(err, ERR_FORBIDDEN, "that is no host");
	authority_issue(gateways->authority, host, leaf);
	return 0;
}

static int lend_secret(void *arg, const char *sandbox_id, const struct secret_order *order,
		       struct lent_secret *lent, struct error *err)
{
	struct gateways *gateways = arg;
	owned(egress_context) context = egress_contexts_get(gateways->contexts, sandbox_id, err);
	if (context && context->traffic.mode == TRAFFIC_REPLAYED)
		return error_set(err, ERR_FORBIDDEN, "a replay gets no secret");
	return lender_lend(&gateways->lender, sandbox_id, order, lent, err);
}

static int confirm_secret(void *arg, const char *sandbox_id, const char *secret_id,
			  const char *host, struct error *err)
{
	struct gateways *gateways = arg;
	return lender_confirm(&gateways->lender, sandbox_id, secret_id, host, err);
}

static int ask(void *arg, const char *sandbox_id, const struct request_line *request,
	       struct id *approval, struct error *err)
{
	struct gateways *gateways = arg;
	owned(egress_context) context = egress_contexts_get(gateways->contexts, sandbox_id, err);
	if (!context)
		return -1;
	return approvals_ask(&gateways->approvals, context, request, approval, err);
}

static int poll_approval(void *arg, const char *sandbox_id, const char *approval, bool *is_granted,
			 struct error *err)
{
	struct gateways *gateways = arg;
	return approvals_poll(&gateways->approvals, sandbox_id, approval, is_granted, err);
}

static int withdraw(void *arg, const char *sandbox_id, const char *approval, struct error *err)
{
	struct gateways *gateways = arg;
	return approvals_withdraw(&gateways->approvals, sandbox_id, approval, err);
}

static void report(void *arg, const char *sandbox_id, const struct egress_event *event)
{
	struct gateways *gateways = arg;
	struct error is_no_sandbox;
	owned(egress_context) context =
		egress_contexts_get(gateways->contexts, sandbox_id, &is_no_sandbox);
	counters_note_egress(event);
	if (!context)
		return;
	audit_log_add(gateways->audit, &context->who, event);
	if (event->allowed && text_equal(event->kind, "http")) {
		context->requested_at = now_ms();
		waitq_wake(&context->requested);
	}
}

void gateways_serve(struct gateways *gateways, struct node_owner *owner)
{
	owner->context = gateways;
	owner->root_certificate = authority_root(gateways->authority);
	owner->policy = send_policy;
	owner->traffic = find_traffic_terms;
	owner->certify = certify;
	owner->lend_secret = lend_secret;
	owner->confirm_secret = confirm_secret;
	owner->report = report;
	owner->ask = ask;
	owner->poll = poll_approval;
	owner->withdraw = withdraw;
}
