#include "control/tenants.h"

#include <uthash.h>
#include <utlist.h>

#include "base/log.h"
#include "control/audit.h"
#include "control/authority.h"
#include "control/borrowers.h"
#include "control/census.h"
#include "control/news.h"
#include "control/policies.h"
#include "control/private.h"
#include "control/secrets.h"
#include "policy/verdict.h"

/* A secret as a sandbox's rules call it, kept so that a request costs no query. */
struct loan {
	char reference[SECRET_NAME_SIZE];
	struct stored_secret secret;
	struct buffer value;
	struct loan *next;
};

/* Counted, because it may be forgotten while a request waits for the store. */
struct tenant {
	unsigned references;
	struct audit_subject who;
	struct policy *policy;
	struct loan *loans;
	uint64_t loans_as_of;
	int64_t loans_expire_at;
	UT_hash_handle hh;
};

/* A secret's rate limit, as the time at which its bucket is full again. */
struct pace {
	char secret_id[ID_SIZE];
	int64_t rate_requests, rate_seconds;
	int64_t full_at_ns;
	UT_hash_handle hh;
};

static void loan_free(struct loan *loan)
{
	if (!loan)
		return;
	if (loan->value.at)
		explicit_bzero(loan->value.at, loan->value.len);
	buffer_clear(&loan->value);
	stored_secret_clear(&loan->secret);
	free(loan);
}
DEFINE_OWNED(loan, loan_free);

static void drop_loans(struct tenant *tenant)
{
	for (struct loan *loan; (loan = tenant->loans); loan_free(loan))
		tenant->loans = loan->next;
}

static void tenant_release(struct tenant *tenant)
{
	if (!tenant || --tenant->references)
		return;
	drop_loans(tenant);
	policy_release(tenant->policy);
	free(tenant);
}
DEFINE_OWNED(tenant, tenant_release);

static struct tenant *find_tenant(struct control *control, const char *sandbox)
{
	struct tenant *tenant;
	HASH_FIND_STR(control->tenants, sandbox, tenant);
	return tenant;
}

void tenant_forget(struct control *control, const char *sandbox)
{
	struct tenant *tenant = find_tenant(control, sandbox);
	if (!tenant)
		return;
	HASH_DEL(control->tenants, tenant);
	tenant_release(tenant);
}

void tenants_tidy(struct control *control)
{
	for (struct tenant *tenant = control->tenants; tenant; tenant = tenant->hh.next)
		if (tenant->references == 1)
			drop_loans(tenant);
	/* A full bucket is as good as none. */
	struct pace *pace = control->paces;
	HASH_CLEAR(hh, control->paces);
	for (struct pace *next; pace; pace = next) {
		next = pace->hh.next;
		if (pace->full_at_ns < now_ms() * 1000000)
			free(pace);
		else
			HASH_ADD_STR(control->paces, secret_id, pace);
	}
	borrowers_tidy(control);
}

static struct policy *deny_everything(struct error *err)
{
	json_auto_t *source = json_pack("{s{}}", "policy");
	return policy_parse(source, err);
}

void tenant_note(struct control *control, const struct sandbox *sandbox)
{
	struct error err;
	struct tenant *tenant = find_tenant(control, sandbox->id);
	if (tenant &&
	    json_equal(json_object_get(tenant->policy->source, "policy"), sandbox->network_policy))
		return;
	tenant = xzalloc(sizeof(*tenant));
	tenant->references = 1;
	tenant->policy = policies_join(&control->options, sandbox->network_policy, &err);
	if (!tenant->policy) {
		log_warning("%s has no network until it gets a new policy: %s", sandbox->id,
			    err.text);
		tenant->policy = deny_everything(&err);
	}
	tenant->who.scope = sandbox->scope;
	text_copy(tenant->who.org_id, sandbox->org_id);
	text_copy(tenant->who.key_id, sandbox->key_id);
	text_copy(tenant->who.sandbox_id, sandbox->id);
	text_copy(tenant->who.name, sandbox->name ? sandbox->name : "");
	tenant_forget(control, sandbox->id);
	HASH_ADD_STR(control->tenants, who.sandbox_id, tenant);
}

static struct tenant *tenant_of(struct control *control, const char *id, struct error *err)
{
	struct tenant *tenant;
	while (!(tenant = find_tenant(control, id))) {
		scoped(sandbox) sandbox = { 0 };
		struct news_mark mark = news_mark(id);
		if (sandbox_find(control->db, id, &sandbox, err) < 0)
			return NULL;
		if (!news_since(mark))
			tenant_note(control, &sandbox);
	}
	tenant->references++;
	return tenant;
}

/* A machine that is no sandbox, such as a template that boots, reaches nothing. */
int tenant_policy(void *context, const char *sandbox, struct buffer *json, struct error *err)
{
	struct control *control = context;
	owned(tenant) tenant = tenant_of(control, sandbox, err);
	if (!tenant && err->kind != ERR_NOT_FOUND)
		return -1;
	owned(policy) policy = tenant ? policy_hold(tenant->policy) : deny_everything(err);
	json_auto_t *source = json_copy(policy->source);
	json_object_set_new(source, GATEWAY_IN_CLUSTER, json_boolean(control->cluster));
	json_write(source, json);
	return 0;
}

int tenant_placeholders(struct control *control, const char *sandbox, struct strings *env,
			struct error *err)
{
	owned(tenant) tenant = tenant_of(control, sandbox, err);
	if (!tenant)
		return -1;
	FOREACH_RULE(rule, &tenant->policy->credentials) {
		FOREACH_BINDING(binding, rule) {
			auto_free char *variable =
				binding->variable
					? xformat("%s=%s", binding->variable, binding->placeholder)
					: NULL;
			if (variable && !strings_contain(env, variable))
				strings_add(env, "%s", variable);
		}
	}
	return 0;
}

/* A host that is denied gets one too, or the guest could not be told why. Only this sandbox's
 * gateway can show it to a guest. */
int tenant_certify(void *context, const char *sandbox, const char *host, struct certificate *leaf,
		   struct error *err)
{
	struct control *control = context;
	owned(tenant) tenant = tenant_of(control, sandbox, err);
	char name[NAME_SIZE];
	if (!tenant)
		return -1;
	if (!tenant->policy->intercepts)
		return error_set(err, ERR_FORBIDDEN, "the policy has tls_interception off");
	if (!address_parse(host, &(uint32_t){ 0 }) &&
	    !(name_normalise(bytes_of_text(host), name) && text_equal(name, host)))
		return error_set(err, ERR_FORBIDDEN, "that is no host");
	authority_issue(control->authority, host, leaf);
	return 0;
}

static struct loan *find_loan(struct control *control, struct tenant *tenant, const char *reference,
			      struct error *err)
{
	if (tenant->loans_as_of != control->secrets_changed || now_ms() >= tenant->loans_expire_at)
		drop_loans(tenant);
	if (!tenant->loans)
		tenant->loans_expire_at =
			control->cluster ? deadline_in(SECRET_KEPT_MS) : NEVER - SECRET_GRACE_MS;
	tenant->loans_as_of = control->secrets_changed;
	for (struct loan *loan = tenant->loans; loan; loan = loan->next)
		if (text_equal(loan->reference, reference))
			return loan;

	const struct audit_subject *who = &tenant->who;
	owned(loan) loan = xzalloc(sizeof(*loan));
	if (secret_find_for(control->db, who->org_id, &who->scope, who->sandbox_id, reference,
			    &loan->secret, err) < 0) {
		if (err->kind == ERR_NOT_FOUND)
			error_set(err, ERR_FORBIDDEN,
				  "there is no secret %s that this sandbox may use", reference);
		return NULL;
	}
	if (secret_unseal(&control->options.master_key, &loan->secret, &loan->value, err) < 0)
		return NULL;
	text_copy(loan->reference, reference);
	LL_PREPEND(tenant->loans, loan);
	return take(loan);
}

static int64_t take_turn_here(struct control *control, const struct stored_secret *secret)
{
	struct pace *pace;
	HASH_FIND_STR(control->paces, secret->id, pace);
	if (!pace) {
		pace = xzalloc(sizeof(*pace));
		text_copy(pace->secret_id, secret->id);
		HASH_ADD_STR(control->paces, secret_id, pace);
	}
	if (pace->rate_requests != secret->rate_requests ||
	    pace->rate_seconds != secret->rate_seconds)
		pace->full_at_ns = 0;
	pace->rate_requests = secret->rate_requests;
	pace->rate_seconds = secret->rate_seconds;

	const int64_t second = 1000000000, now = now_ms() * 1000000,
		      window = secret->rate_seconds * second;
	int64_t full_at = greater(pace->full_at_ns, now) + window / secret->rate_requests;
	if (full_at - now <= window)
		pace->full_at_ns = full_at;
	return greater(full_at - now - window, 0);
}

static int keep_pace(struct control *control, const struct stored_secret *secret, struct error *err)
{
	int64_t wait_ns = control->cluster ? 0 : take_turn_here(control, secret);
	if (control->cluster && secret_take_turn(control->db, secret, &wait_ns, err) < 0)
		return -1;
	if (!wait_ns)
		return 0;
	error_set(err, ERR_RATE_LIMITED, "the secret %s may be used %lld times in %lld s",
		  secret->name, (long long)secret->rate_requests, (long long)secret->rate_seconds);
	err->number = (int)((wait_ns + 999999999) / 1000000000);
	return -1;
}

static int check_use(struct control *control, const struct tenant *tenant,
		     const struct request_line *request, const struct stored_secret *secret,
		     struct error *err)
{
	if (!secret_is_for_host(secret, request->host))
		return error_set(err, ERR_FORBIDDEN, "the secret %s is not bound to %s",
				 secret->name, request->host);
	if (policy_denies_name(tenant->policy, request->host, request->port))
		return error_set(err, ERR_FORBIDDEN, "%s is denied", request->host);
	if (audit_log_is_failing(control->audit))
		return error_set(err, ERR_CAPACITY, "the audit log cannot be written");
	return secret->rate_requests ? keep_pace(control, secret, err) : 0;
}

static void record_use(struct control *control, const struct tenant *tenant,
		       const struct request_line *request, const struct credential_rule *rule,
		       const struct loan *loan, const char *reference, const struct error *refusal)
{
	char path[201];
	size_t length = lesser(strcspn(request->path, "?"), sizeof(path) - 1);
	for (size_t i = 0; i < length; i++)
		path[i] =
			(char)(request->path[i] > ' ' && request->path[i] <= '~' ? request->path[i]
										 : '?');
	path[length] = 0;
	bool by_id = !loan && id_valid(reference, "");
	struct egress_event event = {
		.kind = "secret",
		.allowed = !refusal,
		.host = request->host,
		.port = request->port,
		.method = request->method,
		.path = path,
		.rule = rule->id,
		.reason = refusal ? refusal->text : "",
		.secret_name = loan    ? loan->secret.name
			       : by_id ? ""
				       : reference,
		.secret_id = loan    ? loan->secret.id
			     : by_id ? reference
				     : "",
		.count = 1,
	};
	audit_log_add(control->audit, &tenant->who, &event);
}

int tenant_lend_secret(void *context, const char *sandbox, const struct request_line *request,
		       const char *secret, struct lent_secret *lent, struct error *err)
{
	struct control *control = context;
	owned(tenant) tenant = tenant_of(control, sandbox, err);
	if (!tenant)
		return -1;
	const struct credential_rule *rule =
		credential_rule_for_secret(&tenant->policy->credentials, request, secret);
	if (!rule)
		return error_set(err, ERR_FORBIDDEN, "no rule puts the secret %s into this request",
				 secret);

	struct loan *loan = find_loan(control, tenant, secret, err);
	bool granted = loan && check_use(control, tenant, request, &loan->secret, err) == 0;
	/* A value that was read so long ago may have been rotated since. And a tenant that has been
	 * forgotten is freed when we return, with the value that the caller would borrow. */
	if (granted && (now_ms() >= tenant->loans_expire_at + SECRET_GRACE_MS ||
			tenant != find_tenant(control, sandbox)))
		granted = error_set(err, ERR_UNAVAILABLE,
				    "the secret could not be checked in time") == 0;
	record_use(control, tenant, request, rule, loan, secret, granted ? NULL : err);
	if (!granted)
		return -1;
	*lent = (struct lent_secret){ buffer_bytes(&loan->value), loan->secret.name,
				      loan->secret.id, !loan->secret.rate_requests };
	control->loans_end = deadline_in(SECRET_LOAN_MS + 1);
	borrowers_note(control, &loan->secret, sandbox);
	return 0;
}

int tenant_confirm_secret(void *context, const char *sandbox, const char *secret_id,
			  const char *host, struct error *err)
{
	struct control *control = context;
	if (borrowers_out_of_touch(control))
		return error_set(err, ERR_UNAVAILABLE, "secrets cannot be read from the database");
	owned(tenant) tenant = tenant_of(control, sandbox, err);
	if (!tenant)
		return -1;

	const struct audit_subject *who = &tenant->who;
	scoped(stored_secret) secret = { 0 };
	if (secret_find_for(control->db, who->org_id, &who->scope, sandbox, secret_id, &secret,
			    err) < 0)
		return err->kind == ERR_NOT_FOUND
			       ? error_set(err, ERR_FORBIDDEN, "it has been revoked")
			       : -1;
	if (!secret_is_for_host(&secret, host))
		return error_set(err, ERR_FORBIDDEN, "it is not bound to %s any more", host);
	borrowers_note(control, &secret, sandbox);
	return 0;
}

void tenant_report(void *context, const char *sandbox, const struct egress_event *event)
{
	struct control *control = context;
	struct error is_no_sandbox;
	owned(tenant) tenant = tenant_of(control, sandbox, &is_no_sandbox);
	census_note_egress(event);
	if (tenant)
		audit_log_add(control->audit, &tenant->who, event);
}
