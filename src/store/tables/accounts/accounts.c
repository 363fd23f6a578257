#include "store/tables/accounts/accounts.h"

static const struct column organisation_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(organisation, id) },
	{ "name", COLUMN_ARRAY, MEMBER(organisation, name) },
	{ "slug", COLUMN_ARRAY, MEMBER(organisation, slug) },
	{ "created_at", COLUMN_INT, MEMBER(organisation, created_at) },
};
static const struct table organisations = TABLE("organisations", "organisation", organisation);

static const struct column api_key_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(api_key, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(api_key, org_id) },
	{ "name", COLUMN_ARRAY, MEMBER(api_key, name) },
	{ "digest", COLUMN_ARRAY, MEMBER(api_key, digest.hex) },
	{ "admin", COLUMN_INT, MEMBER(api_key, admin) },
	{ "surfaces", COLUMN_INT, MEMBER(api_key, surfaces) },
	SCOPE_COLUMNS(api_key, scope),
	{ "created_at", COLUMN_INT, MEMBER(api_key, created_at) },
	{ "last_used_at", COLUMN_INT, MEMBER(api_key, last_used_at) },
	{ "revoked_at", COLUMN_INT, MEMBER(api_key, revoked_at) },
};
static const struct table api_keys = TABLE("api_keys", "API key", api_key);

int organisation_put(struct db *db, const struct organisation *org, struct error *err)
{
	return table_put(db, &organisations, org, err);
}

int organisation_find(struct db *db, const char *id_or_slug, struct organisation *org,
		      struct error *err)
{
	return table_find(db, &organisations, "WHERE id = $1 OR slug = $1",
			  PARAMS(TEXT(id_or_slug)), org, err);
}

int organisation_list(struct db *db, const struct page *page, struct records *orgs,
		      struct error *err)
{
	return table_list(db, &organisations, "WHERE id > $1 ORDER BY id LIMIT $2",
			  PARAMS(TEXT(page->after), INT(page->limit)), orgs, err);
}

int api_key_put(struct db *db, const struct api_key *key, struct error *err)
{
	return table_put(db, &api_keys, key, err);
}

int api_key_find(struct db *db, const char *id, struct api_key *key, struct error *err)
{
	return table_find(db, &api_keys, "WHERE id = $1", PARAMS(TEXT(id)), key, err);
}

int api_key_find_by_digest(struct db *db, const char *digest, struct api_key *key,
			   struct error *err)
{
	return table_find(db, &api_keys, "WHERE digest = $1", PARAMS(TEXT(digest)), key, err);
}

int api_key_list(struct db *db, const char *org_id, const struct page *page, struct records *keys,
		 struct error *err)
{
	return table_list(db, &api_keys, "WHERE org_id = $1 AND id > $2 ORDER BY id LIMIT $3",
			  PARAMS(TEXT(org_id), TEXT(page->after), INT(page->limit)), keys, err);
}

int api_key_mark_used(struct db *db, const char *id, int64_t when, struct error *err)
{
	return db_execute(db, "UPDATE api_keys SET last_used_at = $2 WHERE id = $1",
			  PARAMS(TEXT(id), INT(when)), err);
}
