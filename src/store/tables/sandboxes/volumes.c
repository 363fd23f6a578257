#include "store/tables/sandboxes/volumes.h"

#include "base/alloc.h"

static const struct column volume_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(volume, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(volume, org_id) },
	{ "name", COLUMN_ARRAY, MEMBER(volume, name) },
	SCOPE_COLUMNS(volume, scope),
	{ "size_mib", COLUMN_INT, MEMBER(volume, size_mib) },
	{ "used_bytes", COLUMN_INT, MEMBER(volume, used_bytes) },
	{ "is_shared", COLUMN_INT, MEMBER(volume, is_shared) },
	{ "node_id", COLUMN_ARRAY, MEMBER(volume, node_id) },
	{ "is_doomed", COLUMN_INT, MEMBER(volume, is_doomed) },
	{ "created_at", COLUMN_INT, MEMBER(volume, created_at) },
	{ "updated_at", COLUMN_INT, MEMBER(volume, updated_at) },
};
static const struct table volume_table = TABLE("volumes", "volume", volume);

int volume_put(struct db *db, const struct volume *volume, struct error *err)
{
	return table_put(db, &volume_table, volume, err);
}

int volume_note_used(struct db *db, const char *id, int64_t used_bytes, struct error *err)
{
	return db_execute(db, "UPDATE volumes SET used_bytes = $2 WHERE id = $1",
			  PARAMS(TEXT(id), INT(used_bytes)), err);
}

int volume_remove(struct db *db, const char *id, struct error *err)
{
	return db_execute(db, "DELETE FROM volumes WHERE id = $1", PARAMS(TEXT(id)), err);
}

int volume_find(struct db *db, const char *id, struct volume *volume, struct error *err)
{
	return table_find(db, &volume_table, "WHERE id = $1 AND is_doomed = 0", PARAMS(TEXT(id)),
			  volume, err);
}

int volume_find_for(struct db *db, const char *org_id, const struct scope *scope,
		    const char *id_or_name, struct volume *volume, struct error *err)
{
	return table_find(
		db, &volume_table,
		"WHERE (id = $4 AND org_id = $1 OR org_id = $1 AND name = $4) AND " CONTAINS_SCOPE
		" AND is_doomed = 0 ORDER BY user_name IS NULL, project IS NULL LIMIT 1",
		PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user), TEXT(id_or_name)),
		volume, err);
}

int volume_list(struct db *db, const char *org_id, const struct scope *scope, const char *name,
		const struct page *page, struct records *volumes, struct error *err)
{
	return table_list(db, &volume_table,
			  "WHERE org_id = $1 AND (" WITHIN_SCOPE " OR " CONTAINS_SCOPE ") "
			  "AND ($4 = '' OR name = $4) AND is_doomed = 0 AND id > $5 "
			  "ORDER BY id LIMIT $6",
			  PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user), TEXT(name),
				 TEXT(page->after), INT(page->limit)),
			  volumes, err);
}

/* No path in a sandbox's mounts can imitate this, since its quotes would be escaped. */
static char *pattern_of_mount(const struct volume *volume)
{
	return xformat("%%\"volume_id\":\"%s\"%%", volume->id);
}

int volume_list_users(struct db *db, const struct volume *volume, const struct scope *scope,
		      int64_t limit, struct strings *sandbox_ids, struct error *err)
{
	auto_free char *pattern = pattern_of_mount(volume);
	return db_texts(db,
			"SELECT id FROM sandboxes WHERE org_id = $1 AND " WITHIN_SCOPE
			" AND volume_mounts LIKE $4 ORDER BY id LIMIT $5",
			PARAMS(TEXT(volume->org_id), TEXT(scope->project), TEXT(scope->user),
			       TEXT(pattern), INT(limit)),
			sandbox_ids, err);
}

int volume_is_active(struct db *db, const struct volume *volume, const char *node_id,
		     int64_t *is_active, struct error *err)
{
	auto_free char *pattern = pattern_of_mount(volume);
	return db_number(db,
			 "SELECT 1 FROM sandboxes WHERE org_id = $1 AND coalesce(node_id, '') = $2 "
			 "AND state NOT IN ('suspended', 'stopped', 'failed') "
			 "AND volume_mounts LIKE $3 LIMIT 1",
			 PARAMS(TEXT(volume->org_id), TEXT(node_id), TEXT(pattern)), is_active,
			 err);
}

int volume_list_doomed(struct db *db, const char *node_id, bool with_shared, struct strings *ids,
		       struct error *err)
{
	return db_texts(db,
			"SELECT id FROM volumes WHERE is_doomed = 1 AND CASE WHEN is_shared = 1 "
			"THEN $2 = 1 ELSE coalesce(node_id, '') = $1 "
			"OR node_id NOT IN (SELECT id FROM members) END",
			PARAMS(TEXT(node_id), INT(with_shared)), ids, err);
}
