/* When each sandbox was last used, and when it next needs looking at. Unlike a sandbox's own
 * record, anybody may write this. */
#pragma once

#include "store/tables/accounts.h"

struct activity {
	char sandbox_id[ID_SIZE];
	int64_t accessed_at, commanded_at, due_at;
};

int activity_find(struct db *db, const char *sandbox_id, struct activity *activity,
		  struct error *err);
/* Neither time ever goes back. */
int activity_note(struct db *db, const char *sandbox_id, int64_t accessed_at, int64_t commanded_at,
		  struct error *err);
int activity_set_due(struct db *db, const char *sandbox_id, int64_t due_at, struct error *err);
/* Those running or paused that have not been used since then, from the longest idle. */
int activity_list_idle_in_memory(struct db *db, const char *node_id, int64_t since,
				 struct strings *sandbox_ids, struct error *err);
int activity_list_due(struct db *db, const char *node_id, int64_t now, struct strings *sandbox_ids,
		      struct error *err);
