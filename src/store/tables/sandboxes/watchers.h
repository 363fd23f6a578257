/* Watchers: what each of them watches. A record that has expired is not found. */
#pragma once

#include "store/tables/accounts/accounts.h"

struct watcher_record {
	char id[ID_SIZE], sandbox_id[ID_SIZE];
	char *path; /* percent-encoded, since it need not be UTF-8 */
	char *user;
	int64_t is_recursive, shows_entries;
	int64_t expires_at;
};

void watcher_record_clear(struct watcher_record *watcher);
int watcher_record_put(struct db *db, const struct watcher_record *watcher, struct error *err);
int watcher_record_find(struct db *db, const char *id, struct watcher_record *watcher,
			struct error *err);
int watcher_record_list(struct db *db, const char *sandbox_id, struct records *found,
			struct error *err);
int watcher_record_set_expiry(struct db *db, const char *id, int64_t expires_at, struct error *err);
int watcher_record_remove(struct db *db, const char *id, struct error *err);
int watcher_record_purge(struct db *db, int64_t expired_before, struct error *err);
