#include "control/egress/lending.h"

#include "http/sigv4.h"
#include "policy/verdict.h"

#define NS_PER_S 1000000000
#define AUDITED_PATH_MAX 200
#define DATE_LENGTH 8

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

/* A signing key works for the whole of its day, so a gateway gets none for another. */
static bool is_scope_of_today(const char *scope)
{
	if (!text_made_of(scope, LETTERS DIGITS "/_.-", 1, SIGV4_SCOPE_SIZE - 1))
		return false;
	struct timestamp earliest = sigv4_time(wall_ms() - MINUTES(1)),
			 latest = sigv4_time(wall_ms());
	return strcspn(scope, "/") == DATE_LENGTH && (!strncmp(scope, earliest.text, DATE_LENGTH) ||
						      !strncmp(scope, latest.text, DATE_LENGTH));
}

static int check_order(const struct egress_context *context, const struct secret_order *order,
		       const struct stored_secret *secret, struct error *err)
{
	const struct request_line *request = &order->request;
	if (!secret_is_for_host(secret, request->host))
		return error_set(err, ERR_FORBIDDEN, "the secret %s is not bound to %s",
				 secret->name, request->host);
	if (policy_denies_name(context->policy, request->host, request->port))
		return error_set(err, ERR_FORBIDDEN, "%s is denied", request->host);
	if (secret->kind == SECRET_AWS && !order->aws_scope)
		return error_set(err, ERR_FORBIDDEN,
				 "the secret %s only signs: use it in aws_signature", secret->name);
	if (secret->kind != SECRET_AWS && order->aws_scope)
		return error_set(err, ERR_FORBIDDEN, "the secret %s is not of the kind aws",
				 secret->name);
	if (order->aws_scope && !is_scope_of_today(order->aws_scope))
		return error_set(err, ERR_FORBIDDEN, "that is no signing scope of today");
	return 0;
}

static int check_use(struct lender *lender, const struct egress_context *context,
		     const struct stored_secret *secret, struct error *err)
{
	if (audit_log_is_failing(lender->audit))
		return error_set(err, ERR_CAPACITY, "the audit log cannot be written");
	if (check_rate(lender->secrets->sync, secret, err) < 0)
		return -1;
	/* An old value may have been rotated meanwhile. And a context that has been forgotten is
	 * freed on return, with the value that the gateway's request would borrow. */
	if (secret_cache_is_too_old(&context->secrets) ||
	    !egress_contexts_hold(lender->contexts, context))
		return error_set(err, ERR_UNAVAILABLE, "the secret could not be checked in time");
	return 0;
}

static int fill_in(struct lender *lender, const struct secret_order *order,
		   const struct cached_secret *cached, struct lent_secret *lent, struct error *err)
{
	const struct stored_secret *secret = &cached->secret;
	*lent = (struct lent_secret){ .name = secret->name,
				      .id = secret->id,
				      .reusable = !secret->rate_requests };
	if (secret->kind == SECRET_PLAIN) {
		lent->value = buffer_bytes(&cached->value);
		return 0;
	}
	const struct minted *minted =
		minter_find(lender->minter, secret, buffer_bytes(&cached->value), err);
	if (!minted)
		return -1;
	if (!order->aws_scope) {
		lent->value = buffer_bytes(&minted->value);
		return 0;
	}
	lender->signing_key = sigv4_key(buffer_text(&minted->value), order->aws_scope);
	lent->value = mac_bytes(&lender->signing_key);
	lent->aws_key_id = buffer_text(&minted->aws_key_id);
	lent->aws_token = minted->aws_token.len ? buffer_text(&minted->aws_token) : NULL;
	return 0;
}

/* A request that has to wait for minting must not use up the rate, so `lent` is filled in first.
 * Counting a use may wait, and what was minted may be gone then, so it is filled in again. */
static int grant(struct lender *lender, const struct egress_context *context,
		 const struct secret_order *order, const struct cached_secret *cached,
		 struct lent_secret *lent, struct error *err)
{
	if (check_order(context, order, &cached->secret, err) < 0)
		return -1;
	if (fill_in(lender, order, cached, lent, err) < 0)
		return -1;
	if (check_use(lender, context, &cached->secret, err) < 0)
		return -1;
	return fill_in(lender, order, cached, lent, err);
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

static void note_use(struct lender *lender, const struct stored_secret *secret,
		     const char *sandbox_id)
{
	struct secret_sync *sync = lender->secrets->sync;
	secret_usage_note(lender->secrets->usage, secret, sandbox_id);
	sync->ops->note_use(sync);
}

int lender_lend(struct lender *lender, const char *sandbox_id, const struct secret_order *order,
		struct lent_secret *lent, struct error *err)
{
	const struct request_line *request = &order->request;
	const char *reference = order->secret;
	owned(egress_context) context = egress_contexts_get(lender->contexts, sandbox_id, err);
	if (!context)
		return -1;
	const struct credential_rule *rule =
		credential_rule_for_secret(&context->policy->credentials, request, reference);
	if (!rule)
		return error_set(err, ERR_FORBIDDEN, "no rule puts the secret %s into this request",
				 reference);

	const struct cached_secret *cached = secret_cache_find(&context->secrets, lender->secrets,
							       &context->who, reference, err);
	bool is_granted = cached && grant(lender, context, order, cached, lent, err) == 0;
	if (!is_granted && err->kind == ERR_BUSY)
		return -1;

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
	audit_log_add(lender->audit, &context->who, &event);
	if (!is_granted)
		return -1;

	secret_usage_note_cached(lender->secrets->usage);
	note_use(lender, &cached->secret, sandbox_id);
	return 0;
}

int lender_confirm(struct lender *lender, const char *sandbox_id, const char *secret_id,
		   const char *host, struct error *err)
{
	struct secrets *secrets = lender->secrets;
	if (secrets->sync->ops->is_out_of_touch(secrets->sync))
		return error_set(err, ERR_UNAVAILABLE, "secrets cannot be read from the database");
	owned(egress_context) context = egress_contexts_get(lender->contexts, sandbox_id, err);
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
	note_use(lender, &secret, sandbox_id);
	return 0;
}
