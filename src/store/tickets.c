#include "store/tickets.h"

static const struct column ticket_holder_columns[] = {
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(ticket_holder, sandbox_id) },
	{ "key_id", COLUMN_ARRAY, MEMBER(ticket_holder, key_id) },
};
static const struct table holders_table = TABLE("ticket_holders", "ticket", ticket_holder);

int ticket_holder_put(struct db *db, const struct ticket_holder *holder, struct error *err)
{
	return db_execute(db, "INSERT INTO ticket_holders VALUES ($1, $2) ON CONFLICT DO NOTHING",
			  PARAMS(TEXT(holder->sandbox_id), TEXT(holder->key_id)), err);
}

int ticket_holder_list(struct db *db, const char *sandbox_id, struct records *holders,
		       struct error *err)
{
	return table_list(db, &holders_table,
			  "WHERE $1 = '' OR sandbox_id = $1 ORDER BY sandbox_id DESC",
			  PARAMS(TEXT(sandbox_id)), holders, err);
}
