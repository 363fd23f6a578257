#include "store/tables/templates/builds.h"

#include "base/clock.h"

const char *const build_state_names[] = { "pending", "running",   "succeeded",
					  "failed",  "cancelled", NULL };

static const struct column build_record_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(build_record, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(build_record, org_id) },
	SCOPE_COLUMNS(build_record, scope),
	{ "owner", COLUMN_ARRAY, MEMBER(build_record, owner.text) },
	{ "template", COLUMN_ARRAY, MEMBER(build_record, template) },
	{ "state", COLUMN_ENUM, MEMBER(build_record, state), build_state_names },
	{ "digest", COLUMN_ARRAY, MEMBER(build_record, digest.hex) },
	{ "error", COLUMN_ARRAY, MEMBER(build_record, error) },
	{ "log_offset", COLUMN_INT, MEMBER(build_record, log_offset) },
	{ "log_lines_lost", COLUMN_INT, MEMBER(build_record, log_lines_lost) },
	{ "created_at", COLUMN_INT, MEMBER(build_record, created_at) },
	{ "completed_at", COLUMN_INT, MEMBER(build_record, completed_at) },
	{ "node_id", COLUMN_ARRAY, MEMBER(build_record, node_id) },
	{ "refused_hosts", COLUMN_JSON, POINTER(build_record, refused_hosts) },
	{ "log", COLUMN_TEXT, POINTER(build_record, log) }, /* last, to be left out below */
};
static const struct table builds = TABLE("builds", "build", build_record);
static const struct table builds_without_logs = { "builds", "build", sizeof(struct build_record),
						  build_record_columns,
						  COUNT(build_record_columns) - 1 };

static const struct column cache_entry_columns[] = {
	{ "digest", COLUMN_ARRAY, MEMBER(cache_entry, key.hex) },
	{ "owner", COLUMN_ARRAY, MEMBER(cache_entry, owner.text) },
	{ "image", COLUMN_ARRAY, MEMBER(cache_entry, image.hex) },
	{ "snapshot_id", COLUMN_ARRAY, MEMBER(cache_entry, snapshot_id) },
	{ "is_transient", COLUMN_INT, MEMBER(cache_entry, is_transient) },
	{ "used_at", COLUMN_INT, MEMBER(cache_entry, used_at) },
};
static const struct table cache = TABLE("build_cache", "cached step", cache_entry);

void build_record_clear(struct build_record *build)
{
	table_clear_record(&builds, build);
}

int build_put(struct db *db, const struct build_record *build, struct error *err)
{
	return table_put(db, &builds, build, err);
}

int build_put_log(struct db *db, const struct build_record *build, const char *log,
		  struct error *err)
{
	return db_execute(db,
			  "UPDATE builds SET log = $2, log_offset = $3, log_lines_lost = $4 "
			  "WHERE id = $1 AND completed_at = 0",
			  PARAMS(TEXT(build->id), TEXT(log), INT(build->log_offset),
				 INT(build->log_lines_lost)),
			  err);
}

int build_find(struct db *db, const char *id, struct build_record *build, struct error *err)
{
	return table_find(db, &builds, "WHERE id = $1", PARAMS(TEXT(id)), build, err);
}

int build_find_maker(struct db *db, const char *org_id, const char *digest,
		     struct build_record *build, struct error *err)
{
	return table_find(db, &builds, "WHERE org_id = $1 AND digest = $2 ORDER BY id DESC LIMIT 1",
			  PARAMS(TEXT(org_id), TEXT(digest)), build, err);
}

int build_list(struct db *db, const char *org_id, const struct scope *scope, bool with_shared,
	       const struct page *page, struct records *found, struct error *err)
{
	return table_list(db, &builds_without_logs,
			  "WHERE org_id = $1 AND " WITHIN_SCOPE " AND owner <> $4 "
			  "AND id < $5 ORDER BY id DESC LIMIT $6",
			  PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user),
				 TEXT(with_shared ? "" : SHARED_OWNER), TEXT(page_ceiling(page)),
				 INT(page->limit)),
			  found, err);
}

int build_purge(struct db *db, int64_t completed_before, struct error *err)
{
	return db_purge(db, "builds", "completed_at BETWEEN 1 AND $1", INT(completed_before), err);
}

int build_fail_unfinished(struct db *db, const char *node_id, const char *why, struct error *err)
{
	return db_execute(db,
			  "UPDATE builds SET state = 'failed', error = $1, completed_at = $2 "
			  "WHERE completed_at = 0 AND coalesce(node_id, '') = $3",
			  PARAMS(TEXT(why), INT(wall_ms()), TEXT(node_id)), err);
}

int build_list_sandboxes(struct db *db, const char *node_id, struct strings *ids, struct error *err)
{
	return db_texts(
		db, "SELECT id FROM sandboxes WHERE kind = 'build' AND coalesce(node_id, '') = $1",
		PARAMS(TEXT(node_id)), ids, err);
}

int cache_put(struct db *db, const struct cache_entry *entry, struct error *err)
{
	return table_put(db, &cache, entry, err);
}

int cache_find(struct db *db, const char *key, struct cache_entry *entry, struct error *err)
{
	return table_find(db, &cache, "WHERE digest = $1 AND is_transient = 0", PARAMS(TEXT(key)),
			  entry, err);
}

int cache_release_all(struct db *db, const struct owner *owner, struct error *err)
{
	return db_execute(db, "UPDATE build_cache SET is_transient = 1 WHERE owner = $1",
			  PARAMS(TEXT(owner->text)), err);
}

/* An entry that a build has used since it was listed stays. */
static int remove_entry(struct db *db, const struct cache_entry *entry, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, entry->key.hex, err) < 0)
		return -1;
	if (db_execute(db, "DELETE FROM build_cache WHERE digest = $1 AND used_at = $2",
		       PARAMS(TEXT(entry->key.hex), INT(entry->used_at)), err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int cache_trim(struct db *db, int64_t unused_since, int64_t most_bytes, struct error *err)
{
	scoped(records) surplus = { 0 };
	if (table_list(
		    db, &cache,
		    "WHERE NOT EXISTS (SELECT 1 FROM builds "
		    "  WHERE completed_at = 0 AND builds.owner = build_cache.owner "
		    "  AND created_at <= used_at) "
		    "AND (is_transient = 1 OR used_at < $1 OR digest IN (SELECT digest FROM ("
		    "  SELECT entry.digest, sum(coalesce(snapshots.size_bytes, images.own_bytes)) "
		    "  OVER (ORDER BY used_at DESC, entry.digest) AS total FROM build_cache AS "
		    "entry "
		    "  LEFT JOIN snapshots ON snapshots.id = entry.snapshot_id "
		    "  LEFT JOIN images ON images.digest = entry.image "
		    "  WHERE is_transient = 0) AS sums WHERE total > $2))",
		    PARAMS(INT(unused_since), INT(most_bytes)), &surplus, err) < 0)
		return -1;
	const struct cache_entry *entries = surplus.items;
	for (size_t i = 0; i < surplus.count; i++)
		if (remove_entry(db, &entries[i], err) < 0)
			return -1;
	return 0;
}

int image_put(struct db *db, const struct image_record *image, struct error *err)
{
	return db_execute(db,
			  "INSERT INTO images (digest, base, size_bytes, own_bytes) "
			  "VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
			  PARAMS(TEXT(image->digest), TEXT(image->base), INT(image->size_bytes),
				 INT(image->own_bytes)),
			  err);
}

int image_size(struct db *db, const char *digest, int64_t *size_bytes, struct error *err)
{
	return db_number(db, "SELECT size_bytes FROM images WHERE digest = $1",
			 PARAMS(TEXT(digest)), size_bytes, err);
}

/* The blocks of an image live on in those that were made of it. One of these takes its place, with
 * its bytes and as the base of the others, so that the bytes are still counted, and only once. */
static int pass_on_bytes(struct db *db, const char *digest, struct error *err)
{
	scoped(strings) heirs = { 0 };
	if (db_texts(db, "SELECT digest FROM images WHERE base = $1 ORDER BY digest LIMIT 1",
		     PARAMS(TEXT(digest)), &heirs, err) < 0)
		return -1;
	if (!heirs.count)
		return 0;
	const char *heir = heirs.items[0];
	if (db_execute(db,
		       "UPDATE images SET base = (SELECT base FROM images WHERE digest = $1), "
		       "own_bytes = own_bytes + (SELECT own_bytes FROM images WHERE digest = $1) "
		       "WHERE digest = $2",
		       PARAMS(TEXT(digest), TEXT(heir)), err) < 0)
		return -1;
	if (db_execute(db,
		       "UPDATE images SET own_bytes = size_bytes "
		       "WHERE digest = $1 AND own_bytes > size_bytes",
		       PARAMS(TEXT(heir)), err) < 0)
		return -1;
	return db_execute(db, "UPDATE images SET base = $2 WHERE base = $1",
			  PARAMS(TEXT(digest), TEXT(heir)), err);
}

int image_remove(struct db *db, const char *digest, struct error *err)
{
	if (pass_on_bytes(db, digest, err) < 0)
		return -1;
	return db_execute(db, "DELETE FROM images WHERE digest = $1", PARAMS(TEXT(digest)), err);
}

/* A snapshot that waits to be collected does not count. */
int image_list_in_use(struct db *db, struct strings *digests, struct error *err)
{
	return db_texts(db,
			"SELECT image FROM variants WHERE digest IN (SELECT digest FROM tags "
			"UNION SELECT template_digest FROM sandboxes "
			"UNION SELECT template_digest FROM snapshots WHERE doomed = 0) "
			"UNION SELECT image FROM build_cache",
			NULL, digests, err);
}

int image_list_of_variants(struct db *db, struct strings *digests, struct error *err)
{
	return db_texts(db, "SELECT DISTINCT image FROM variants", NULL, digests, err);
}

int image_count_users(struct db *db, const char *digest, int64_t *count, struct error *err)
{
	return db_number(db,
			 "SELECT count(*) FROM (SELECT image FROM variants "
			 "UNION ALL SELECT image FROM build_cache) AS users WHERE image = $1",
			 PARAMS(TEXT(digest)), count, err);
}

int image_list_lineage(struct db *db, const char *digest, struct strings *digests,
		       struct error *err)
{
	strings_add(digests, "%s", digest);
	return db_texts(
		db,
		"WITH RECURSIVE bases (digest, depth) AS ("
		"  SELECT base, 1 FROM images WHERE digest = $1 UNION ALL "
		"  SELECT base, depth + 1 FROM bases JOIN images USING (digest) WHERE depth < 255) "
		"SELECT digest FROM bases WHERE digest <> '' ORDER BY depth",
		PARAMS(TEXT(digest)), digests, err);
}

int image_list_unused(struct db *db, struct strings *digests, struct error *err)
{
	return db_texts(db,
			"SELECT digest FROM images WHERE digest NOT IN "
			"(SELECT image FROM variants UNION SELECT image FROM build_cache)",
			NULL, digests, err);
}
