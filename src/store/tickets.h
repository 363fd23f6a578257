/* Which API keys have been given tickets for which sandboxes. The tickets are not stored. */
#pragma once

#include "base/id.h"
#include "store/table.h"

struct ticket_holder {
	char sandbox_id[ID_SIZE], key_id[ID_SIZE];
};

int ticket_holder_put(struct db *db, const struct ticket_holder *holder, struct error *err);

/* All ids sort before "z". */
#define BEFORE_FIRST_HOLDER ((struct ticket_holder){ "z", "z" })

/* Of one sandbox, or with "" of all: those that follow `last`, the newest sandbox first. */
int ticket_holder_list(struct db *db, const char *sandbox_id, const struct ticket_holder *last,
		       size_t limit, struct records *holders, struct error *err);
