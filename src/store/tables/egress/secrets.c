#include "store/tables/egress/secrets.h"

const char *const secret_kind_names[] = {
	"plain", "oauth2", "github-app", "aws", "aws-secrets-manager", NULL,
};

static const struct column stored_secret_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(stored_secret, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(stored_secret, org_id) },
	{ "name", COLUMN_ARRAY, MEMBER(stored_secret, name) },
	{ "kind", COLUMN_ENUM, MEMBER(stored_secret, kind), secret_kind_names },
	SCOPE_COLUMNS(stored_secret, scope),
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(stored_secret, sandbox_id) },
	{ "hosts", COLUMN_JSON, POINTER(stored_secret, hosts) },
	{ "metadata", COLUMN_JSON, POINTER(stored_secret, metadata) },
	{ "sealed", COLUMN_TEXT, POINTER(stored_secret, sealed) },
	{ "version", COLUMN_INT, MEMBER(stored_secret, version) },
	{ "rate_requests", COLUMN_INT, MEMBER(stored_secret, rate_requests) },
	{ "rate_seconds", COLUMN_INT, MEMBER(stored_secret, rate_seconds) },
	{ "created_at", COLUMN_INT, MEMBER(stored_secret, created_at) },
	{ "updated_at", COLUMN_INT, MEMBER(stored_secret, updated_at) },
};
static const struct table secret_table = TABLE("secrets", "secret", stored_secret);

void stored_secret_clear(struct stored_secret *secret)
{
	table_clear_record(&secret_table, secret);
}

struct lock_name secrets_lock_name(const char *org_id)
{
	return lock_name("secrets", org_id);
}

/* Without the lock, two forks that go at once would each leave the secret to the other. */
int secret_remove_of_last_holder(struct db *db, const char *org_id, const char *sandbox_id,
				 struct error *err)
{
	int64_t held;
	if (db_number(db, "SELECT count(*) FROM secret_holders WHERE sandbox_id = $1",
		      PARAMS(TEXT(sandbox_id)), &held, err) < 0)
		return -1;
	if (!held)
		return 0;
	if (db_lock(db, secrets_lock_name(org_id).text, LOCK_EXCLUSIVE, err) < 0)
		return -1;
	return db_execute(
		db,
		"DELETE FROM secrets "
		"WHERE id IN (SELECT secret_id FROM secret_holders WHERE sandbox_id = $1) "
		"AND NOT EXISTS (SELECT 1 FROM secret_holders "
		"WHERE secret_id = secrets.id AND sandbox_id <> $1)",
		PARAMS(TEXT(sandbox_id)), err);
}

int secret_put(struct db *db, const struct stored_secret *secret, struct error *err)
{
	if (table_put(db, &secret_table, secret, err) < 0)
		return -1;
	return db_execute(db,
			  "INSERT INTO secret_holders SELECT $1, id FROM sandboxes WHERE id = $2 "
			  "ON CONFLICT DO NOTHING",
			  PARAMS(TEXT(secret->id), TEXT(secret->sandbox_id)), err);
}

int secret_copy_to_forks(struct db *db, const char *parent_id, const char *snapshot_id,
			 struct error *err)
{
	return db_execute(db,
			  "INSERT INTO secret_holders SELECT secret_id, child.id "
			  "FROM secret_holders AS parent, "
			  "operations JOIN sandboxes AS child ON child.id = operations.sandbox_id "
			  "WHERE parent.sandbox_id = $1 AND snapshot_id = $2 AND verb = 'create' "
			  "ON CONFLICT DO NOTHING",
			  PARAMS(TEXT(parent_id), TEXT(snapshot_id)), err);
}

int secret_copy_to_sandbox(struct db *db, const char *from_id, const char *to_id, struct error *err)
{
	return db_execute(db,
			  "INSERT INTO secret_holders SELECT secret_id, $2 FROM secret_holders "
			  "WHERE sandbox_id = $1",
			  PARAMS(TEXT(from_id), TEXT(to_id)), err);
}

int secret_remove(struct db *db, const char *id, struct error *err)
{
	return db_execute(db, "DELETE FROM secrets WHERE id = $1", PARAMS(TEXT(id)), err);
}

int secret_find(struct db *db, const char *org_id, const char *id, struct stored_secret *secret,
		struct error *err)
{
	return table_find(db, &secret_table, "WHERE org_id = $1 AND id = $2",
			  PARAMS(TEXT(org_id), TEXT(id)), secret, err);
}

int secret_find_for(struct db *db, const char *org_id, const struct scope *scope,
		    const char *sandbox_id, const char *id_or_name, struct stored_secret *secret,
		    struct error *err)
{
	return table_find(
		db, &secret_table,
		"WHERE (id = $5 AND org_id = $1 OR org_id = $1 AND name = $5) AND " CONTAINS_SCOPE
		" AND (sandbox_id IS NULL "
		"OR id IN (SELECT secret_id FROM secret_holders WHERE sandbox_id = $4)) "
		"ORDER BY coalesce(sandbox_id, '') DESC, user_name IS NULL, project IS NULL "
		"LIMIT 1",
		PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user), TEXT(sandbox_id),
		       TEXT(id_or_name)),
		secret, err);
}

int secret_list(struct db *db, const char *org_id, const struct scope *scope, const char *name,
		const struct page *page, struct records *secrets, struct error *err)
{
	return table_list(db, &secret_table,
			  "WHERE org_id = $1 AND (" WITHIN_SCOPE
			  " OR sandbox_id IS NULL AND " CONTAINS_SCOPE ") "
			  "AND ($4 = '' OR name = $4) AND id > $5 ORDER BY id LIMIT $6",
			  PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user), TEXT(name),
				 TEXT(page->after), INT(page->limit)),
			  secrets, err);
}

int secret_count(struct db *db, const char *org_id, int64_t *count, struct error *err)
{
	return db_number(db, "SELECT count(*) FROM secrets WHERE org_id = $1", PARAMS(TEXT(org_id)),
			 count, err);
}

#define NOW_NS "CAST(extract(epoch FROM statement_timestamp()) * 1000000000 AS BIGINT)"
#define SAME_RATE "(pace.rate_requests = $2 AND pace.rate_seconds = $3)"

/* A token bucket, whose row holds the time at which it is full again. One use takes $4 of the
 * window $5. */
int secret_take_turn(struct db *db, const struct stored_secret *secret, int64_t *wait_ns,
		     struct error *err)
{
	int64_t window = secret->rate_seconds * 1000000000;
	int64_t step = window / secret->rate_requests;
	int64_t granted;
	*wait_ns = 0;
	if (db_number(db,
		      "INSERT INTO secret_paces AS pace VALUES ($1, $2, $3, " NOW_NS " + $4) "
		      "ON CONFLICT (secret_id) DO UPDATE "
		      "SET rate_requests = $2, rate_seconds = $3, "
		      "full_at_ns = greatest(excluded.full_at_ns, CASE WHEN " SAME_RATE
		      " THEN pace.full_at_ns + $4 END) "
		      "WHERE NOT " SAME_RATE " OR pace.full_at_ns + $4 - " NOW_NS
		      " <= $5 RETURNING 1",
		      PARAMS(TEXT(secret->id), INT(secret->rate_requests),
			     INT(secret->rate_seconds), INT(step), INT(window)),
		      &granted, err) < 0)
		return -1;
	if (granted)
		return 0;
	return db_number(db,
			 "SELECT greatest(max(full_at_ns) + $2 - " NOW_NS
			 ", 1) FROM secret_paces WHERE secret_id = $1",
			 PARAMS(TEXT(secret->id), INT(step - window)), wait_ns, err);
}

int setting_put(struct db *db, const char *name, const json_t *value, struct error *err)
{
	scoped(buffer) text = { 0 };
	json_write(value, &text);
	return db_execute(
		db,
		"INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2",
		PARAMS(TEXT(name), TEXT(buffer_text(&text))), err);
}

json_t *setting_get(struct db *db, const char *name, struct error *err)
{
	return db_json(db, "SELECT value FROM settings WHERE name = $1", PARAMS(TEXT(name)), err);
}
