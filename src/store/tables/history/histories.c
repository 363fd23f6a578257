#include "store/tables/history/histories.h"

static const struct column history_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(history, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(history, org_id) },
	SCOPE_COLUMNS(history, scope),
	{ "name", COLUMN_TEXT, POINTER(history, name) },
	{ "last_step", COLUMN_INT, MEMBER(history, last_step) },
	{ "output_size", COLUMN_INT, MEMBER(history, output_size) },
	{ "created_at", COLUMN_INT, MEMBER(history, created_at) },
	{ "deleted_at", COLUMN_INT, MEMBER(history, deleted_at) },
};
static const struct table histories = TABLE("histories", "sandbox", history);

void history_clear(struct history *history)
{
	table_clear_record(&histories, history);
}

int history_create(struct db *db, const struct sandbox *sandbox, struct error *err)
{
	struct history history = {
		.scope = sandbox->scope,
		.name = sandbox->name,
		.created_at = sandbox->created_at,
	};
	text_copy(history.id, sandbox->id);
	text_copy(history.org_id, sandbox->org_id);
	return table_put(db, &histories, &history, err);
}

int history_find(struct db *db, const char *id, struct history *history, struct error *err)
{
	return table_find(db, &histories, "WHERE id = $1", PARAMS(TEXT(id)), history, err);
}

int history_list(struct db *db, const struct history_filter *filter, const struct page *page,
		 struct records *found, struct error *err)
{
	const struct scope *scope = filter->scope;
	return table_list(db, &histories,
			  "WHERE org_id = $1 AND " WITHIN_SCOPE " AND id < $4 "
			  "AND ($5 IS NULL OR name = $5 OR length($5) >= 5 AND $5 IN ("
			  "substr(id, 1, length($5)), substr(id, length(id) - length($5) + 1))) "
			  "AND (deleted_at = 0 OR deleted_at > $7) ORDER BY id DESC LIMIT $6",
			  PARAMS(TEXT(filter->org_id), TEXT(scope->project), TEXT(scope->user),
				 TEXT(page_ceiling(page)), TEXT(filter->sandbox), INT(page->limit),
				 INT(filter->deleted_after)),
			  found, err);
}

int history_next_step(struct db *db, const char *id, int64_t *number, struct error *err)
{
	return db_number(
		db,
		"UPDATE histories SET last_step = last_step + 1 WHERE id = $1 RETURNING last_step",
		PARAMS(TEXT(id)), number, err);
}

int history_mark_deleted(struct db *db, const char *id, int64_t when, struct error *err)
{
	return db_execute(db, "UPDATE histories SET deleted_at = $2 WHERE id = $1",
			  PARAMS(TEXT(id), INT(when)), err);
}
