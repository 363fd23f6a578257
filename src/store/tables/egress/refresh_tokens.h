/* The newest refresh token of each OAuth 2 secret that has one. It is sealed before it gets here.
 */
#pragma once

#include "store/sql/db.h"

/* Adds nothing to `sealed` if the secret has no row. */
int refresh_token_find(struct db *db, const char *secret_id, struct buffer *sealed,
		       struct error *err);
int refresh_token_put(struct db *db, const char *secret_id, const char *sealed, struct error *err);
