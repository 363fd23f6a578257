#include "store/tables/egress/approvals.h"

#include "base/clock.h"

static const char *const state_names[] = { "pending", "granted", "rejected", NULL };

static const struct column approval_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(approval, id) },
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(approval, sandbox_id) },
	{ "sandbox_name", COLUMN_TEXT, POINTER(approval, sandbox_name) },
	{ "host", COLUMN_ARRAY, MEMBER(approval, host) },
	{ "port", COLUMN_INT, MEMBER(approval, port) },
	{ "method", COLUMN_ARRAY, MEMBER(approval, method) },
	{ "path", COLUMN_ARRAY, MEMBER(approval, path) },
	{ "state", COLUMN_ENUM, MEMBER(approval, state), state_names },
	{ "created_at", COLUMN_INT, MEMBER(approval, created_at) },
	{ "expires_at", COLUMN_INT, MEMBER(approval, expires_at) },
};
static const struct table approvals = TABLE("approvals", "approval", approval);

void approval_clear(struct approval *approval)
{
	table_clear_record(&approvals, approval);
}

int approval_put(struct db *db, const struct approval *approval, struct error *err)
{
	return table_put(db, &approvals, approval, err);
}

int approval_find(struct db *db, const char *id, struct approval *approval, struct error *err)
{
	return table_find(db, &approvals, "WHERE id = $1", PARAMS(TEXT(id)), approval, err);
}

int approval_list(struct db *db, const struct approval_filter *filter, const struct page *page,
		  struct records *found, struct error *err)
{
	return table_list(
		db, &approvals,
		"WHERE EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.id = sandbox_id "
		"AND org_id = $1 AND " WITHIN_SCOPE " AND is_admin_only <= $4) "
		"AND ($5 = '' OR sandbox_id = $5) AND state = 'pending' AND expires_at > $6 "
		"AND id > $7 ORDER BY id LIMIT $8",
		PARAMS(TEXT(filter->org_id), TEXT(filter->scope->project),
		       TEXT(filter->scope->user), INT(filter->includes_admin_only),
		       TEXT(filter->sandbox_id), INT(wall_ms()), TEXT(page->after),
		       INT(page->limit)),
		found, err);
}

int approval_list_of_sandbox(struct db *db, const char *sandbox_id, struct records *found,
			     struct error *err)
{
	return table_list(db, &approvals, "WHERE sandbox_id = $1 AND expires_at > $2",
			  PARAMS(TEXT(sandbox_id), INT(wall_ms())), found, err);
}

int approval_remove(struct db *db, const char *sandbox_id, const char *id, struct error *err)
{
	return db_execute(db, "DELETE FROM approvals WHERE sandbox_id = $1 AND id = $2",
			  PARAMS(TEXT(sandbox_id), TEXT(id)), err);
}

int approval_remove_expired(struct db *db, const char *sandbox_id, struct error *err)
{
	return db_execute(db, "DELETE FROM approvals WHERE sandbox_id = $1 AND expires_at <= $2",
			  PARAMS(TEXT(sandbox_id), INT(wall_ms())), err);
}

int approval_purge(struct db *db, int64_t expired_before, struct error *err)
{
	return db_purge(db, "approvals", "expires_at < $1", INT(expired_before), err);
}
