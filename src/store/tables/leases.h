/* Terms on which a sandbox may be held: a deadline that use does not move, and ports that are
 * public unless somebody says otherwise. Unlike a sandbox's own record, anybody may write this. */
#pragma once

#include "store/tables/operations.h"

struct lease {
	char sandbox_id[ID_SIZE];
	int64_t term_ms, ends_at;
	enum verb ending;     /* delete, suspend or stop */
	int64_t retention_ms; /* how long it is kept suspended or stopped; 0 is for ever */
	int64_t ports_are_public;
	json_t *notes; /* of the API that has set it */
};

void lease_clear(struct lease *lease);
int lease_put(struct db *db, const struct lease *lease, struct error *err);

/* A sandbox that has none gets one that never ends, and whose `term_ms` is 0. */
int lease_find(struct db *db, const char *sandbox_id, struct lease *lease, struct error *err);
