#include "control/egress/secrets.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "control/common/limits.h"
#include "control/egress/mint/settings.h"
#include "store/tables/egress/policies.h"

#define SECRETS_PER_ORG 100000

/* Whoever can write to the database still cannot send a secret elsewhere, hand it to another, or
 * have its settings sent as a value. */
static char *purpose_of(const struct stored_secret *secret)
{
	scoped(buffer) hosts = { 0 };
	json_write(secret->hosts, &hosts);
	const char *noun =
		secret->kind == SECRET_PLAIN ? "secret" : secret_kind_names[secret->kind];
	return xformat("%s %s %s/%s/%s/%s %s", noun, secret->id, secret->org_id,
		       secret->scope.project, secret->scope.user, secret->sandbox_id,
		       buffer_text(&hosts));
}

int secret_unseal(const struct master_key *key, const struct stored_secret *secret,
		  struct buffer *value, struct error *err)
{
	auto_free char *purpose = purpose_of(secret);
	if (vault_unseal(key, purpose, secret->sealed, value, err) < 0)
		return error_wrap(err, "secret %s", secret->id);
	return 0;
}

/* A server would trim a blank at either end, and echo something that we do not mask. */
int secret_check_value(const char *value, struct error *err)
{
	if (schema_check_text(&secret_value_schema, "value", value, err) < 0)
		return -1;
	if (!secret_text_is_clean(value))
		return error_field(
			err, "value",
			"value must have no control character, and no blank at either end");
	return 0;
}

/* Adds what is to be sealed: a value, or the settings to mint one with. */
static int read_content(enum secret_kind kind, const struct secret_request *request,
			struct buffer *content, struct error *err)
{
	bool is_plain = kind == SECRET_PLAIN;
	if (is_plain && request->settings)
		return error_field(err, "settings", "a plain secret has a value, and no settings");
	if (!is_plain && request->value)
		return error_field(err, "value",
				   "a secret of the kind %s has settings, and no value",
				   secret_kind_names[kind]);
	if (!request->value && !request->settings)
		return error_set(err, ERR_WRONG_SHAPE, "%s is required",
				 is_plain ? "value" : "settings");
	if (is_plain && mint_settings_resemble(request->value))
		return error_field(err, "value",
				   "this value is the settings of a minted secret, so give its "
				   "kind too (--kind)");
	if (is_plain) {
		buffer_add_text(content, request->value);
		return secret_check_value(request->value, err);
	}
	json_write(request->settings, content);
	return mint_settings_check(kind, request->settings, err);
}

static int apply(const struct master_key *key, const struct secret_request *request,
		 struct bytes content, struct stored_secret *secret, struct error *err)
{
	bool limited = request->rate_requests || request->rate_seconds;
	if (check_metadata(request->metadata, err) < 0 ||
	    ((request->hosts || !secret->hosts) &&
	     secret_set_hosts(secret, request->hosts, err) < 0) ||
	    (limited && (schema_check_integer(&rate_requests_schema, "rate_limit.requests",
					      request->rate_requests, err) < 0 ||
			 schema_check_integer(&rate_seconds_schema, "rate_limit.per_seconds",
					      request->rate_seconds, err) < 0)))
		return -1;
	if (request->metadata)
		json_replace(&secret->metadata, request->metadata);
	if (request->sets_rate) {
		secret->rate_requests = request->rate_requests;
		secret->rate_seconds = request->rate_seconds;
	}
	auto_free char *purpose = purpose_of(secret);
	free(secret->sealed);
	secret->sealed = vault_seal(key, purpose, content);
	secret->version++;
	secret->updated_at = wall_ms();
	return 0;
}

/* Returns only when no gateway can still use the value from before the commit. `spread_ms` is how
 * long other servers may take to notice the change. */
static int commit(struct secrets *secrets, struct transaction *transaction, int64_t spread_ms,
		  struct error *err)
{
	int result = transaction_commit(transaction, err);
	int64_t reusable_ms = secret_usage_invalidate(secrets->usage);
	fiber_sleep(greater(spread_ms, reusable_ms));
	return result;
}

/* Also cuts the open requests that the secret may not go into any more. */
static int commit_withdrawal(struct secrets *secrets, struct transaction *transaction,
			     const char *id, struct error *err)
{
	struct secret_sync *sync = secrets->sync;
	if (sync->ops->record_withdrawal(sync, err) < 0)
		return -1;
	int result = commit(secrets, transaction, sync->spread_ms, err);
	secret_usage_recall(secrets->usage, id);
	return result;
}

static int resolve_owner(struct secrets *secrets, const struct caller *caller,
			 const char *sandbox_id, struct stored_secret *secret, struct error *err)
{
	if (!sandbox_id)
		return caller_complete_scope(caller, &secret->scope, err);
	scoped(sandbox) sandbox = { 0 };
	if (caller_find_sandbox(secrets->db, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	if (!scope_contains(&secret->scope, &sandbox.scope))
		return error_field(err, "scope",
				   "the sandbox is not in that project, or not that user's");
	secret->scope = sandbox.scope;
	text_copy(secret->sandbox_id, sandbox.id);
	return 0;
}

static int check_room(struct db *db, const struct stored_secret *secret, struct error *err)
{
	scoped(stored_secret) nearest = { 0 };
	int64_t count;
	int found = secret_find_for(db, secret->org_id, &secret->scope, secret->sandbox_id,
				    secret->name, &nearest, err);
	if ((found < 0 && err->kind != ERR_NOT_FOUND) ||
	    secret_count(db, secret->org_id, &count, err) < 0)
		return -1;
	if (found == 0 && scope_contains(&secret->scope, &nearest.scope) &&
	    text_equal(nearest.sandbox_id, secret->sandbox_id)) {
		error_set(err, ERR_CONFLICT,
			  "this scope already has a secret %s; rotate it instead", secret->name);
		error_add_detail(err, "id", "%s", nearest.id);
		return -1;
	}
	if (count >= SECRETS_PER_ORG)
		return error_set(err, ERR_CONFLICT, "an organisation may have %d secrets",
				 SECRETS_PER_ORG);
	return 0;
}

/* A plain digest of the value, stored with the idempotency key, would let it be guessed. */
static json_t *meaning_of(const struct master_key *key, const struct stored_secret *secret,
			  struct bytes content)
{
	scoped(buffer) salted = { 0 };
	buffer_add(&salted, bytes_of(key->bytes, sizeof(key->bytes)));
	buffer_add(&salted, content);
	return json_pack("[sssss O II]", secret->name, secret->scope.project, secret->scope.user,
			 secret->sandbox_id, digest_of(buffer_bytes(&salted)).hex, secret->hosts,
			 (json_int_t)secret->rate_requests, (json_int_t)secret->rate_seconds);
}

int secrets_create(struct secrets *secrets, const struct caller *caller,
		   const struct idempotency *idempotency, const struct secret_request *request,
		   struct stored_secret *secret, struct error *err)
{
	if (!secret_name_valid(request->name))
		return error_field(err, "name",
				   "name must be 1 to 128 letters, digits or . _ - and no UUID");
	scoped(buffer) content = { 0 };
	if (read_content(request->kind, request, &content, err) < 0)
		return -1;
	*secret = (struct stored_secret){ .kind = request->kind,
					  .scope = request->scope,
					  .hosts = request->is_for_any_host
							   ? json_pack("[s]", ANY_HOST)
							   : NULL,
					  .metadata = json_object(),
					  .created_at = wall_ms() };
	text_copy(secret->id, id_new("").text);
	text_copy(secret->org_id, caller->org_id);
	text_copy(secret->name, request->name);

	const struct master_key *key = secrets->master_key;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, secrets->db, DURABLE, request->sandbox_id ?: secret->id,
			      err) < 0 ||
	    db_lock(secrets->db, secrets_lock_name(caller->org_id).text, LOCK_EXCLUSIVE, err) < 0)
		return -1;
	if (resolve_owner(secrets, caller, request->sandbox_id, secret, err) < 0 ||
	    apply(key, request, buffer_bytes(&content), secret, err) < 0)
		return -1;

	struct idempotency_record record;
	json_t *meaning = meaning_of(key, secret, buffer_bytes(&content));
	enum request_status status =
		idempotency_check(secrets->db, caller, idempotency, meaning, &record, err);
	if (status == REQUEST_FAILED)
		return -1;
	if (status == REQUEST_REPEATED)
		return secrets_get(secrets, caller, record.result_id, secret, err);
	if (check_room(secrets->db, secret, err) < 0 || secret_put(secrets->db, secret, err) < 0 ||
	    idempotency_remember(secrets->db, &record, secret->id, err) < 0)
		return -1;
	return commit(secrets, &transaction, 0, err);
}

int secrets_get(struct secrets *secrets, const struct caller *caller, const char *id,
		struct stored_secret *secret, struct error *err)
{
	if (secret_find(secrets->db, caller->org_id, id, secret, err) < 0)
		return -1;
	bool could_use = !secret->sandbox_id[0] && scope_contains(&secret->scope, &caller->scope);
	if (!could_use && !scope_contains(&caller->scope, &secret->scope))
		return error_set(err, ERR_NOT_FOUND, "no such secret");
	return 0;
}

int secrets_resolve(struct secrets *secrets, const struct caller *caller, const char *id_or_name,
		    struct stored_secret *secret, struct error *err)
{
	return secret_find_for(secrets->db, caller->org_id, &caller->scope, "", id_or_name, secret,
			       err);
}

static int get_to_change(struct secrets *secrets, const struct caller *caller, const char *id,
			 struct stored_secret *secret, struct error *err)
{
	if (secrets_get(secrets, caller, id, secret, err) < 0)
		return -1;
	if (!scope_contains(&caller->scope, &secret->scope))
		return error_set(err, ERR_FORBIDDEN,
				 "the secret's scope is wider than this API key's");
	return db_lock(secrets->db, secret->id, LOCK_EXCLUSIVE, err); /* against its renewal */
}

int secrets_rotate(struct secrets *secrets, const struct caller *caller, const char *id,
		   const struct secret_request *request, struct stored_secret *secret,
		   struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, secrets->db, DURABLE,
			      secrets_lock_name(caller->org_id).text, err) < 0 ||
	    get_to_change(secrets, caller, id, secret, err) < 0)
		return -1;
	if (secret->kind == SECRET_AWS_SECRETS_MANAGER)
		return error_set(err, ERR_PRECONDITION,
				 "this secret is kept in AWS; rotate it there");
	scoped(buffer) content = { 0 };
	if (read_content(secret->kind, request, &content, err) < 0 ||
	    apply(secrets->master_key, request, buffer_bytes(&content), secret, err) < 0 ||
	    secret_put(secrets->db, secret, err) < 0)
		return -1;
	if (request->hosts)
		return commit_withdrawal(secrets, &transaction, secret->id, err);
	return commit(secrets, &transaction, secrets->sync->spread_ms, err);
}

int secrets_revoke(struct secrets *secrets, const struct caller *caller, const char *id,
		   enum revocation how, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	scoped(stored_secret) secret = { 0 };
	bool is_used = false;
	if (transaction_begin(&transaction, secrets->db, DURABLE,
			      secrets_lock_name(caller->org_id).text, err) < 0 ||
	    get_to_change(secrets, caller, id, &secret, err) < 0 ||
	    (how == ONLY_IF_UNUSED &&
	     policies_mention(secrets->db, caller->org_id, id, &is_used, err) < 0))
		return -1;
	if (is_used)
		return error_set(err, ERR_PRECONDITION,
				 "a network policy still uses it; DELETE /v1/secrets/%s revokes it "
				 "regardless",
				 id);
	if (secret_remove(secrets->db, id, err) < 0)
		return -1;
	return commit_withdrawal(secrets, &transaction, secret.id, err);
}

int secrets_list(struct secrets *secrets, const struct caller *caller, const char *name,
		 const struct page *page, struct records *found, struct error *err)
{
	return secret_list(secrets->db, caller->org_id, &caller->scope, name, page, found, err);
}
