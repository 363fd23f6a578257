/* Which API keys have been given tokens for which sandboxes. The tokens are not stored. */
#pragma once

#include "base/id.h"
#include "store/sql/table.h"

struct token_holder {
	char sandbox_id[ID_SIZE], key_id[ID_SIZE];
};

int token_holder_put(struct db *db, const struct token_holder *holder, struct error *err);

/* All ids sort before "z". */
#define BEFORE_FIRST_HOLDER ((struct token_holder){ "z", "z" })

/* Lists the holders that follow `last`, the newest sandbox first. `sandbox_id` is "" for all. */
int token_holder_list(struct db *db, const char *sandbox_id, const struct token_holder *last,
		      size_t limit, struct records *holders, struct error *err);
