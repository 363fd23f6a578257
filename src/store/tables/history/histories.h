/* One row for each sandbox that has a history. It says whose that is, and outlives the sandbox. */
#pragma once

#include "store/tables/sandboxes/sandboxes.h"

struct history {
	char id[ID_SIZE]; /* the sandbox's */
	char org_id[ID_SIZE];
	struct scope scope;
	char *name;
	int64_t last_step;
	int64_t output_size; /* as it is stored */
	int64_t created_at, deleted_at;
};

void history_clear(struct history *history);
int history_create(struct db *db, const struct sandbox *sandbox, struct error *err);
int history_find(struct db *db, const char *id, struct history *history, struct error *err);

struct history_filter {
	const char *org_id;
	const struct scope *scope;
	const char *sandbox; /* NULL, a name, or five or more characters of either end of an id */
	int64_t deleted_after;
};
int history_list(struct db *db, const struct history_filter *filter, const struct page *page,
		 struct records *found, struct error *err); /* the newest first */

/* `number` is 0 for a sandbox that has no history, such as a build's. */
int history_next_step(struct db *db, const char *id, int64_t *number, struct error *err);
int history_mark_deleted(struct db *db, const char *id, int64_t when, struct error *err);
