#include "store/tables/egress/policies.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "store/sql/sealing.h"
#include "store/tables/templates/templates.h"

#define BATCH_ROWS 64
#define OF_TEMPLATES                                                   \
	"SELECT id, network_policy FROM templates "                    \
	"WHERE (owner = '" SHARED_OWNER "' OR owner LIKE $1 || '/%') " \
	"AND id > $2 ORDER BY id LIMIT $3"
#define OF_SANDBOXES                                                 \
	"SELECT coalesce(place, id), network_policy FROM sandboxes " \
	"WHERE org_id = $1 AND coalesce(place, id) > $2 "            \
	"ORDER BY coalesce(place, id) LIMIT $3"

struct search {
	struct db *db;
	const char *org_id, *text;
	const char *table;
	struct id last;
	size_t rows;
	bool is_found;
};

static int search_row(void *context, const struct value *row, struct error *err)
{
	struct search *search = context;
	json_auto_t *policy =
		sealing_unseal(search->db, search->table, "network_policy", row[1].text, err);
	if (!policy)
		return -1;
	scoped(buffer) whole = { 0 };
	json_write(policy, &whole);
	if (strcasestr(buffer_text(&whole), search->text))
		search->is_found = true;
	text_copy(search->last.text, row[0].text);
	search->rows++;
	return 0;
}

/* `sql` selects a batch of keys and policies: those of the organisation $1, after the key $2. */
static int search_table(struct search *search, const char *table, const char *sql,
			struct error *err)
{
	search->table = table;
	search->last = (struct id){ 0 };
	do {
		struct id after = search->last;
		search->rows = 0;
		if (db_query(search->db, sql,
			     PARAMS(TEXT(search->org_id), TEXT(after.text), INT(BATCH_ROWS)),
			     search_row, search, err) < 0)
			return -1;
		fiber_share();
	} while (search->rows == BATCH_ROWS && !search->is_found);
	return 0;
}

int policies_mention(struct db *db, const char *org_id, const char *text, bool *is_mentioned,
		     struct error *err)
{
	struct search search = { db, org_id, text };
	*is_mentioned = false;
	if (search_table(&search, "templates", OF_TEMPLATES, err) < 0)
		return -1;
	if (!search.is_found && search_table(&search, "sandboxes", OF_SANDBOXES, err) < 0)
		return -1;
	*is_mentioned = search.is_found;
	return 0;
}
