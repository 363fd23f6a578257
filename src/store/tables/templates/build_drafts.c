#include "store/tables/templates/build_drafts.h"

#include "base/clock.h"

static const struct column build_draft_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(build_draft, id) },
	{ "key_id", COLUMN_ARRAY, MEMBER(build_draft, key_id) },
	{ "template", COLUMN_ARRAY, MEMBER(build_draft, template) },
	{ "tags", COLUMN_JSON, POINTER(build_draft, tags) },
	{ "vcpu", COLUMN_INT, MEMBER(build_draft, size.vcpu) },
	{ "memory_mib", COLUMN_INT, MEMBER(build_draft, size.memory_mib) },
	{ "disk_mib", COLUMN_INT, MEMBER(build_draft, size.disk_mib) },
	{ "expires_at", COLUMN_INT, MEMBER(build_draft, expires_at) },
};
static const struct table drafts = TABLE("build_drafts", "build", build_draft);

void build_draft_clear(struct build_draft *draft)
{
	table_clear_record(&drafts, draft);
}

int build_draft_put(struct db *db, const struct build_draft *draft, struct error *err)
{
	return table_put(db, &drafts, draft, err);
}

int build_draft_find(struct db *db, const char *key_id, const char *id, struct build_draft *draft,
		     struct error *err)
{
	return table_find(db, &drafts, "WHERE id = $1 AND key_id = $2 AND expires_at >= $3",
			  PARAMS(TEXT(id), TEXT(key_id), INT(wall_ms())), draft, err);
}

int build_draft_remove(struct db *db, const char *id, struct error *err)
{
	return db_execute(db, "DELETE FROM build_drafts WHERE id = $1", PARAMS(TEXT(id)), err);
}

int build_draft_keep_newest(struct db *db, const char *key_id, int64_t count, struct error *err)
{
	return db_execute(
		db,
		"DELETE FROM build_drafts WHERE key_id = $1 AND id NOT IN ("
		"SELECT id FROM build_drafts WHERE key_id = $1 ORDER BY id DESC LIMIT $2)",
		PARAMS(TEXT(key_id), INT(count)), err);
}

int build_draft_purge(struct db *db, int64_t expired_before, struct error *err)
{
	return db_purge(db, "build_drafts", "expires_at < $1", INT(expired_before), err);
}
