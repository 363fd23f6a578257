/* Which API keys have been given tickets for which sandboxes. The tickets are not stored. */
#pragma once

#include "base/id.h"
#include "store/table.h"

struct ticket_holder {
	char sandbox_id[ID_SIZE], key_id[ID_SIZE];
};

int ticket_holder_put(struct db *db, const struct ticket_holder *holder, struct error *err);

/* Of one sandbox, or with "" of all. */
int ticket_holder_list(struct db *db, const char *sandbox_id, struct records *holders,
		       struct error *err);
