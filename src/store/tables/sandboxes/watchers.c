#include "store/tables/sandboxes/watchers.h"

#include "base/clock.h"

static const struct column watcher_record_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(watcher_record, id) },
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(watcher_record, sandbox_id) },
	{ "path", COLUMN_TEXT, POINTER(watcher_record, path) },
	{ "user_name", COLUMN_TEXT, POINTER(watcher_record, user) },
	{ "is_recursive", COLUMN_INT, MEMBER(watcher_record, is_recursive) },
	{ "shows_entries", COLUMN_INT, MEMBER(watcher_record, shows_entries) },
	{ "expires_at", COLUMN_INT, MEMBER(watcher_record, expires_at) },
};
static const struct table watchers = TABLE("watchers", "watcher", watcher_record);

void watcher_record_clear(struct watcher_record *watcher)
{
	table_clear_record(&watchers, watcher);
}

int watcher_record_put(struct db *db, const struct watcher_record *watcher, struct error *err)
{
	return table_put(db, &watchers, watcher, err);
}

int watcher_record_find(struct db *db, const char *id, struct watcher_record *watcher,
			struct error *err)
{
	return table_find(db, &watchers, "WHERE id = $1 AND expires_at >= $2",
			  PARAMS(TEXT(id), INT(wall_ms())), watcher, err);
}

int watcher_record_list(struct db *db, const char *sandbox_id, struct records *found,
			struct error *err)
{
	return table_list(db, &watchers, "WHERE sandbox_id = $1 AND expires_at >= $2",
			  PARAMS(TEXT(sandbox_id), INT(wall_ms())), found, err);
}

int watcher_record_set_expiry(struct db *db, const char *id, int64_t expires_at, struct error *err)
{
	return db_execute(db, "UPDATE watchers SET expires_at = $2 WHERE id = $1",
			  PARAMS(TEXT(id), INT(expires_at)), err);
}

int watcher_record_remove(struct db *db, const char *id, struct error *err)
{
	return db_execute(db, "DELETE FROM watchers WHERE id = $1", PARAMS(TEXT(id)), err);
}

int watcher_record_purge(struct db *db, int64_t expired_before, struct error *err)
{
	return db_purge(db, "watchers", "expires_at < $1", INT(expired_before), err);
}
