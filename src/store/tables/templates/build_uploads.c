#include "store/tables/templates/build_uploads.h"

#include "base/clock.h"

#define CURRENT_ON_NODE "WHERE coalesce(node_id, '') = $1 AND expires_at >= $2"

static const struct column build_upload_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(build_upload, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(build_upload, org_id) },
	{ "node_id", COLUMN_ARRAY, MEMBER(build_upload, node_id) },
	{ "key_id", COLUMN_ARRAY, MEMBER(build_upload, key_id) },
	{ "owner", COLUMN_ARRAY, MEMBER(build_upload, owner.text) },
	{ "name", COLUMN_ARRAY, MEMBER(build_upload, name) },
	{ "token_digest", COLUMN_ARRAY, MEMBER(build_upload, token_digest.hex) },
	{ "disk_bytes", COLUMN_INT, MEMBER(build_upload, disk_bytes) },
	{ "memory_bytes", COLUMN_INT, MEMBER(build_upload, memory_bytes) },
	{ "expires_at", COLUMN_INT, MEMBER(build_upload, expires_at) },
};
static const struct table uploads = TABLE("build_uploads", "upload", build_upload);

int build_upload_put(struct db *db, const struct build_upload *upload, struct error *err)
{
	return table_put(db, &uploads, upload, err);
}

int build_upload_find(struct db *db, const char *node_id, const struct owner *owner,
		      const char *name, struct build_upload *upload, struct error *err)
{
	return table_find(
		db, &uploads, CURRENT_ON_NODE " AND owner = $3 AND name = $4 ORDER BY id LIMIT 1",
		PARAMS(TEXT(node_id), INT(wall_ms()), TEXT(owner->text), TEXT(name)), upload, err);
}

int build_upload_find_by_token(struct db *db, const char *node_id,
			       const struct digest *token_digest, struct build_upload *upload,
			       struct error *err)
{
	return table_find(db, &uploads, CURRENT_ON_NODE " AND token_digest = $3",
			  PARAMS(TEXT(node_id), INT(wall_ms()), TEXT(token_digest->hex)), upload,
			  err);
}

int build_upload_list_ids(struct db *db, const char *node_id, struct strings *ids,
			  struct error *err)
{
	return db_texts(db, "SELECT id FROM build_uploads " CURRENT_ON_NODE,
			PARAMS(TEXT(node_id), INT(wall_ms())), ids, err);
}

static int read_totals(void *context, const struct value *row, struct error *err)
{
	struct upload_totals *totals = context;
	*totals = (struct upload_totals){ row[0].number, row[1].number, row[2].number,
					  row[3].number };
	return 0;
}

int build_upload_totals(struct db *db, const char *node_id, const char *org_id,
			struct upload_totals *totals, struct error *err)
{
	return db_query(db,
			"SELECT count(*), count(*) FILTER (WHERE org_id = $3), "
			"coalesce(sum(disk_bytes) FILTER (WHERE org_id = $3), 0), "
			"coalesce(sum(memory_bytes) FILTER (WHERE org_id = $3), 0) "
			"FROM build_uploads " CURRENT_ON_NODE,
			PARAMS(TEXT(node_id), INT(wall_ms()), TEXT(org_id)), read_totals, totals,
			err);
}

int build_upload_purge(struct db *db, int64_t expired_before, struct error *err)
{
	return db_purge(db, "build_uploads", "expires_at < $1", INT(expired_before), err);
}
