#include "control/accounts/accounts.h"

#include "base/clock.h"
#include "control/common/limits.h"

#define DEFAULT_ORG "default"
#define USE_RECORDED_EVERY MINUTES(1)

static int insert_org(struct db *db, const char *name, const char *slug, struct organisation *org,
		      struct error *err)
{
	*org = (struct organisation){ .created_at = wall_ms() };
	text_copy(org->id, id_new("org_").text);
	if (schema_check_text(&org_name_schema, "name", name, err) < 0 ||
	    schema_check_text(&org_slug_schema, "slug", slug, err) < 0)
		return -1;
	text_copy(org->name, name);
	text_copy(org->slug, slug);
	return organisation_put(db, org, err);
}

static int insert_key(struct db *db, const struct key_request *request, const char *secret,
		      struct api_key *key, struct error *err)
{
	struct organisation org = { 0 };
	if (organisation_find(db, request->org, &org, err) < 0)
		return -1;
	*key = (struct api_key){
		.digest = digest_of(bytes_of_text(secret)),
		.admin = request->admin,
		.surfaces = request->surfaces,
		.scope = request->scope,
		.created_at = wall_ms(),
	};
	text_copy(key->id, id_new("key_").text);
	text_copy(key->org_id, org.id);
	size_t characters = text_characters(request->name);
	if (!characters || characters > 128 || !text_copy(key->name, request->name))
		return error_field(err, "name", "name must have 1 to 128 characters");
	if (!request->surfaces)
		return error_field(err, "allowed_surfaces", "a key needs at least one surface");
	if (request->admin && (key->scope.project[0] || key->scope.user[0]))
		return error_field(err, "admin",
				   "an admin key cannot be confined to a project or user");
	return api_key_put(db, key, err);
}

int accounts_adopt_admin_key(struct accounts *accounts, const char *secret, struct error *err)
{
	struct db *db = accounts->db;
	scoped(transaction) transaction = { 0 };
	struct organisation org = { 0 };
	struct api_key key = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, DEFAULT_ORG, err) < 0)
		return -1;
	if (api_key_find_by_digest(db, digest_of(bytes_of_text(secret)).hex, &key, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	if (organisation_find(db, DEFAULT_ORG, &org, err) < 0 &&
	    (err->kind != ERR_NOT_FOUND || insert_org(db, "Default", DEFAULT_ORG, &org, err) < 0))
		return -1;
	struct key_request request = { DEFAULT_ORG, "token file", true, ALL_SURFACES };
	if (insert_key(db, &request, secret, &key, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

/* Only a convenience: a request goes on even if this cannot be written. */
static void record_use(struct db *db, const struct api_key *key)
{
	scoped(transaction) transaction = { 0 };
	struct error ignored;
	if (wall_ms() - key->last_used_at >= USE_RECORDED_EVERY &&
	    transaction_begin(&transaction, db, LAZY, key->id, &ignored) == 0 &&
	    api_key_mark_used(db, key->id, wall_ms(), &ignored) == 0)
		transaction_commit(&transaction, &ignored);
}

/* Looking a key up by its digest gives a timing attack nothing to work with. */
int accounts_authenticate(struct accounts *accounts, const char *secret, int surface,
			  struct caller *caller, struct error *err)
{
	struct api_key key = { 0 };
	int found = api_key_find_by_digest(accounts->db, digest_of(bytes_of_text(secret)).hex, &key,
					   err);
	if (found < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	if (found < 0)
		return error_set(err, ERR_UNAUTHORIZED, "the API key is unknown");
	if (key.revoked_at) {
		error_set(err, ERR_UNAUTHORIZED, "this API key has been revoked");
		error_add_detail(err, "reason", "revoked");
		return -1;
	}
	if (!(key.surfaces & surface))
		return error_set(err, ERR_FORBIDDEN, "this API key is not allowed on this API");
	*caller = caller_of_key(&key);
	record_use(accounts->db, &key);
	return 0;
}

int accounts_get_own_key(struct accounts *accounts, const struct caller *caller,
			 struct api_key *key, struct error *err)
{
	return api_key_find(accounts->db, caller->key_id, key, err);
}

int accounts_create_org(struct accounts *accounts, const char *name, const char *slug,
			struct organisation *org, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, accounts->db, DURABLE, slug, err) < 0)
		return -1;
	if (organisation_find(accounts->db, slug, org, err) == 0)
		return error_set(err, ERR_CONFLICT, "there is already an organisation '%s'",
				 org->slug);
	if (err->kind != ERR_NOT_FOUND || insert_org(accounts->db, name, slug, org, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int accounts_list_orgs(struct accounts *accounts, const struct page *page, struct records *orgs,
		       struct error *err)
{
	return organisation_list(accounts->db, page, orgs, err);
}

int accounts_create_key(struct accounts *accounts, const struct key_request *request,
			struct api_key *key, struct secret *secret, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	*secret = secret_new(API_KEY_PREFIX);
	if (transaction_begin(&transaction, accounts->db, DURABLE,
			      lock_name("keys", request->org).text, err) < 0 ||
	    insert_key(accounts->db, request, secret->text, key, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int accounts_list_keys(struct accounts *accounts, const char *org, const struct page *page,
		       struct records *keys, struct error *err)
{
	struct organisation found = { 0 };
	if (organisation_find(accounts->db, org, &found, err) < 0)
		return -1;
	return api_key_list(accounts->db, found.id, page, keys, err);
}

int accounts_revoke_key(struct accounts *accounts, const char *org, const char *key_id,
			struct error *err)
{
	struct db *db = accounts->db;
	scoped(transaction) transaction = { 0 };
	struct organisation owner = { 0 };
	struct api_key key = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, key_id, err) < 0 ||
	    organisation_find(db, org, &owner, err) < 0 || api_key_find(db, key_id, &key, err) < 0)
		return -1;
	if (!text_equal(key.org_id, owner.id))
		return error_set(err, ERR_NOT_FOUND, "no such API key");
	if (!key.revoked_at)
		key.revoked_at = wall_ms();
	if (api_key_put(db, &key, err) < 0 || transaction_commit(&transaction, err) < 0)
		return -1;
	accounts->on_revocation(accounts->context);
	peers_notify(accounts->peers, NOTICE_KEY_REVOKED, "");
	return 0;
}
