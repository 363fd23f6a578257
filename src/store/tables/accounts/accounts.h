/* Organisations and their API keys. A key is stored only as its digest. */
#pragma once

#include "base/encoding.h"
#include "base/id.h"
#include "store/sql/table.h"

struct organisation {
	char id[ID_SIZE], name[129], slug[65];
	int64_t created_at;
};

/* A part of an organisation. Scopes form a tree: projects, their users, and the users that are in
 * no project. Were a user's scope to span projects, either's key could reach the other's secrets.
 */
struct scope {
	char project[129], user[129];
};

static inline bool scope_contains(const struct scope *outer, const struct scope *inner)
{
	if (!outer->project[0] && !outer->user[0])
		return true;
	if (!text_equal(outer->project, inner->project))
		return false;
	return !outer->user[0] || text_equal(outer->user, inner->user);
}

#define SCOPE_COLUMNS(type, member)                                  \
	{ "project", COLUMN_ARRAY, MEMBER(type, member.project) },   \
	{                                                            \
		"user_name", COLUMN_ARRAY, MEMBER(type, member.user) \
	}

/* The condition that a row lies within the scope whose project is $2 and whose user is $3. */
#define CONTAINS_SCOPE                               \
	"(project IS NULL AND user_name IS NULL OR " \
	"coalesce(project, '') = $2 AND coalesce(user_name, $3) = $3)"
#define WITHIN_SCOPE \
	"($2 = '' AND $3 = '' OR coalesce(project, '') = $2 AND ($3 = '' OR user_name = $3))"

enum { SURFACE_NATIVE = 1, SURFACE_E2B = 2, ALL_SURFACES = 3 };

struct api_key {
	char id[ID_SIZE], org_id[ID_SIZE], name[513];
	struct digest digest;
	int64_t admin, surfaces;
	struct scope scope;
	int64_t created_at, last_used_at, revoked_at; /* here and elsewhere, time 0 is "not yet" */
};

/* A page: up to `limit` records that come after the id `after`, which is "" for the first. */
struct page {
	char after[ID_SIZE];
	size_t limit;
	bool oldest_first; /* of sandboxes, which otherwise come newest first */
};

/* A page that starts with the newest has ids below this. All ids sort before "z". */
static inline const char *page_ceiling(const struct page *page)
{
	return page->after[0] ? page->after : "z";
}

int organisation_put(struct db *db, const struct organisation *org, struct error *err);
int organisation_find(struct db *db, const char *id_or_slug, struct organisation *org,
		      struct error *err);
int organisation_list(struct db *db, const struct page *page, struct records *orgs,
		      struct error *err);

int api_key_put(struct db *db, const struct api_key *key, struct error *err);
int api_key_find(struct db *db, const char *id, struct api_key *key, struct error *err);
int api_key_find_by_digest(struct db *db, const char *digest, struct api_key *key,
			   struct error *err);
int api_key_list(struct db *db, const char *org_id, const struct page *page, struct records *keys,
		 struct error *err);
int api_key_mark_used(struct db *db, const char *id, int64_t when, struct error *err);
