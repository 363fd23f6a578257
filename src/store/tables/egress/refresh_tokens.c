#include "store/tables/egress/refresh_tokens.h"

static int read_sealed(void *sealed, const struct value *row, struct error *err)
{
	buffer_add_text(sealed, row[0].text);
	return 0;
}

int refresh_token_find(struct db *db, const char *secret_id, struct buffer *sealed,
		       struct error *err)
{
	return db_query(db, "SELECT sealed FROM refresh_tokens WHERE secret_id = $1",
			PARAMS(TEXT(secret_id)), read_sealed, sealed, err);
}

int refresh_token_put(struct db *db, const char *secret_id, const char *sealed, struct error *err)
{
	return db_execute(db,
			  "INSERT INTO refresh_tokens VALUES ($1, $2) "
			  "ON CONFLICT (secret_id) DO UPDATE SET sealed = $2",
			  PARAMS(TEXT(secret_id), TEXT(sealed)), err);
}
