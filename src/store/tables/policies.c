#include "store/tables/policies.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "store/sql/sealing.h"
#include "store/tables/templates.h"

#define BATCH_ROWS 64

struct search {
	struct db *db;
	const char *table, *text;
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

int policies_mention(struct db *db, const char *org_id, const char *text, bool *is_mentioned,
		     struct error *err)
{
	static const struct source {
		const char *table, *sql;
	} sources[] = {
		{ "templates", "SELECT id, network_policy FROM templates "
			       "WHERE (owner = '" SHARED_OWNER "' OR owner LIKE $1 || '/%') "
			       "AND id > $2 ORDER BY id LIMIT $3" },
		{ "sandboxes", "SELECT coalesce(place, id), network_policy FROM sandboxes "
			       "WHERE org_id = $1 AND coalesce(place, id) > $2 "
			       "ORDER BY coalesce(place, id) LIMIT $3" },
	};
	*is_mentioned = false;
	FOREACH(source, sources) {
		struct search search = { db, source->table, text, .rows = BATCH_ROWS };
		while (search.rows == BATCH_ROWS && !*is_mentioned) {
			struct id after = search.last;
			search.rows = 0;
			if (db_query(db, source->sql,
				     PARAMS(TEXT(org_id), TEXT(after.text), INT(BATCH_ROWS)),
				     search_row, &search, err) < 0)
				return -1;
			*is_mentioned = search.is_found;
			fiber_share();
		}
	}
	return 0;
}
