/* Builds that have an id and have not been started. */
#pragma once

#include "store/tables/sandboxes/sandboxes.h"

struct build_draft {
	char id[ID_SIZE];     /* which the build will have */
	char key_id[ID_SIZE]; /* no other API key finds it */
	char template[256];
	json_t *tags;
	struct resources size;
	int64_t expires_at;
};

void build_draft_clear(struct build_draft *draft);
int build_draft_put(struct db *db, const struct build_draft *draft, struct error *err);
/* A draft that has expired is not found. */
int build_draft_find(struct db *db, const char *key_id, const char *id, struct build_draft *draft,
		     struct error *err);
int build_draft_remove(struct db *db, const char *id, struct error *err);
int build_draft_keep_newest(struct db *db, const char *key_id, int64_t count, struct error *err);
int build_draft_purge(struct db *db, int64_t expired_before, struct error *err);
