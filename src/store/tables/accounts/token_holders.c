#include "store/tables/accounts/token_holders.h"

static const struct column token_holder_columns[] = {
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(token_holder, sandbox_id) },
	{ "key_id", COLUMN_ARRAY, MEMBER(token_holder, key_id) },
};
static const struct table holders_table = TABLE("ticket_holders", "token", token_holder);

int token_holder_put(struct db *db, const struct token_holder *holder, struct error *err)
{
	return db_execute(db, "INSERT INTO ticket_holders VALUES ($1, $2) ON CONFLICT DO NOTHING",
			  PARAMS(TEXT(holder->sandbox_id), TEXT(holder->key_id)), err);
}

int token_holder_list(struct db *db, const char *sandbox_id, const struct token_holder *last,
		      size_t limit, struct records *holders, struct error *err)
{
	const char *tail = *sandbox_id ? "WHERE sandbox_id = $4 AND key_id < $2 "
					 "ORDER BY key_id DESC LIMIT $3"
				       : "WHERE (sandbox_id, key_id) < ($1, $2) "
					 "ORDER BY sandbox_id DESC, key_id DESC LIMIT $3";
	return table_list(
		db, &holders_table, tail,
		PARAMS(TEXT(last->sandbox_id), TEXT(last->key_id), INT(limit), TEXT(sandbox_id)),
		holders, err);
}
