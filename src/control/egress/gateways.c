#include "control/egress/gateways.h"

#include "control/common/counters.h"
#include "policy/verdict.h"

#define NS_PER_S 1000000000
#define AUDITED_PATH_MAX 200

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
			    json_boolean(gateways->secrets->sync->gateways_must_recheck));
	json_write(source, json);
	return 0;
}

static bool is_normalised_host(const char *host)
{
	uint32_t address;
	if (address_parse(host, &address))
		return true;
	char name[NAME_SIZE];
	return name_normalise(bytes_of_text(host), name) && text_equal(name, host);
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
	if (!context->policy->intercepts)
		return error_set(err, ERR_FORBIDDEN, "the policy has tls_interception off");
	if (!is_normalised_host(host))
		return error_set(err, ERR_FORBIDDEN, "that is no host");
	authority_issue(gateways->authority, host, leaf);
	return 0;
}

static int check_rate(struct secret_sync *sync, const struct stored_secret *secret,
		      struct error *err)
{
	int64_t wait_ns = 0;
	if (secret->rate_requests && sync->ops->take_turn(sync, secret, &wait_ns, err) < 0)
		return -1;
	if (!wait_ns)
		return 0;
	error_set(err, ERR_RATE_LIMITED, "the secret %s may be used %lld times in %lld s",
		  secret->name, (long long)secret->rate_requests, (long long)secret->rate_seconds);
	err->retry_after_s = (unsigned)((wait_ns + NS_PER_S - 1) / NS_PER_S);
	return -1;
}

static int check_use(struct gateways *gateways, const struct egress_context *context,
		     const struct request_line *request, const struct stored_secret *secret,
		     struct error *err)
{
	if (!secret_is_for_host(secret, request->host))
		return error_set(err, ERR_FORBIDDEN, "the secret %s is not bound to %s",
				 secret->name, request->host);
	if (policy_denies_name(context->policy, request->host, request->port))
		return error_set(err, ERR_FORBIDDEN, "%s is denied", request->host);
	if (audit_log_is_failing(gateways->audit))
		return error_set(err, ERR_CAPACITY, "the audit log cannot be written");
	if (check_rate(gateways->secrets->sync, secret, err) < 0)
		return -1;
	/* An old value may have been rotated meanwhile. And a context that has been forgotten is
	 * freed on return, with the value that the gateway's request would borrow. */
	if (secret_cache_is_too_old(&context->secrets) ||
	    !egress_contexts_hold(gateways->contexts, context))
		return error_set(err, ERR_UNAVAILABLE, "the secret could not be checked in time");
	return 0;
}

static void copy_printable_path(const char *target, char path[static AUDITED_PATH_MAX + 1])
{
	size_t length = lesser(strcspn(target, "?"), AUDITED_PATH_MAX);
	for (size_t i = 0; i < length; i++) {
		bool is_printable = target[i] > ' ' && target[i] <= '~';
		path[i] = (char)(is_printable ? target[i] : '?');
	}
	path[length] = 0;
}

static void name_secret(struct egress_event *event, const struct cached_secret *cached,
			const char *reference)
{
	event->secret_name = "";
	event->secret_id = "";
	if (cached) {
		event->secret_name = cached->secret.name;
		event->secret_id = cached->secret.id;
	} else if (id_valid(reference, "")) {
		event->secret_id = reference;
	} else {
		event->secret_name = reference;
	}
}

static void note_use(struct gateways *gateways, const struct stored_secret *secret,
		     const char *sandbox_id)
{
	struct secret_sync *sync = gateways->secrets->sync;
	secret_usage_note(gateways->secrets->usage, secret, sandbox_id);
	sync->ops->note_use(sync);
}

static int lend_secret(void *arg, const char *sandbox_id, const struct request_line *request,
		       const char *reference, struct lent_secret *lent, struct error *err)
{
	struct gateways *gateways = arg;
	owned(egress_context) context = egress_contexts_get(gateways->contexts, sandbox_id, err);
	if (!context)
		return -1;
	const struct credential_rule *rule =
		credential_rule_for_secret(&context->policy->credentials, request, reference);
	if (!rule)
		return error_set(err, ERR_FORBIDDEN, "no rule puts the secret %s into this request",
				 reference);

	const struct cached_secret *cached = secret_cache_find(&context->secrets, gateways->secrets,
							       &context->who, reference, err);
	bool is_granted =
		cached && check_use(gateways, context, request, &cached->secret, err) == 0;

	char path[AUDITED_PATH_MAX + 1];
	copy_printable_path(request->path, path);
	struct egress_event event = {
		.kind = "secret",
		.allowed = is_granted,
		.host = request->host,
		.port = request->port,
		.method = request->method,
		.path = path,
		.rule = rule->id,
		.reason = is_granted ? "" : err->text,
		.count = 1,
	};
	name_secret(&event, cached, reference);
	audit_log_add(gateways->audit, &context->who, &event);
	if (!is_granted)
		return -1;

	*lent = (struct lent_secret){
		.value = buffer_bytes(&cached->value),
		.name = cached->secret.name,
		.id = cached->secret.id,
		.reusable = !cached->secret.rate_requests,
	};
	secret_usage_note_cached(gateways->secrets->usage);
	note_use(gateways, &cached->secret, sandbox_id);
	return 0;
}

static int confirm_secret(void *arg, const char *sandbox_id, const char *secret_id,
			  const char *host, struct error *err)
{
	struct gateways *gateways = arg;
	struct secrets *secrets = gateways->secrets;
	if (secrets->sync->ops->is_out_of_touch(secrets->sync))
		return error_set(err, ERR_UNAVAILABLE, "secrets cannot be read from the database");
	owned(egress_context) context = egress_contexts_get(gateways->contexts, sandbox_id, err);
	if (!context)
		return -1;

	const struct audit_subject *who = &context->who;
	scoped(stored_secret) secret = { 0 };
	if (secret_find_for(secrets->db, who->org_id, &who->scope, sandbox_id, secret_id, &secret,
			    err) < 0) {
		if (err->kind == ERR_NOT_FOUND)
			error_set(err, ERR_FORBIDDEN, "it has been revoked");
		return -1;
	}
	if (!secret_is_for_host(&secret, host))
		return error_set(err, ERR_FORBIDDEN, "it is not bound to %s any more", host);
	note_use(gateways, &secret, sandbox_id);
	return 0;
}

static void report(void *arg, const char *sandbox_id, const struct egress_event *event)
{
	struct gateways *gateways = arg;
	struct error is_no_sandbox;
	owned(egress_context) context =
		egress_contexts_get(gateways->contexts, sandbox_id, &is_no_sandbox);
	counters_note_egress(event);
	if (context)
		audit_log_add(gateways->audit, &context->who, event);
}

void gateways_serve(struct gateways *gateways, struct node_owner *owner)
{
	owner->context = gateways;
	owner->root_certificate = authority_root(gateways->authority);
	owner->policy = send_policy;
	owner->certify = certify;
	owner->lend_secret = lend_secret;
	owner->confirm_secret = confirm_secret;
	owner->report = report;
}
