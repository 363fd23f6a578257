#include "store/tables/egress/audit.h"

#include "base/alloc.h"
#include "base/fiber.h"

/* A search reads this many records with one statement, so that other slow reads get their turn. */
#define RECORDS_PER_STEP 4000

static const struct column audit_record_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(audit_record, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(audit_record, who.org_id) },
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(audit_record, who.sandbox_id) },
	{ "sandbox_name", COLUMN_ARRAY, MEMBER(audit_record, who.name) },
	{ "key_id", COLUMN_ARRAY, MEMBER(audit_record, who.key_id) },
	SCOPE_COLUMNS(audit_record, who.scope),
	{ "step", COLUMN_INT, MEMBER(audit_record, who.step) },
	{ "share", COLUMN_INT, MEMBER(audit_record, share) },
	{ "kind", COLUMN_ARRAY, MEMBER(audit_record, kind) },
	{ "decision", COLUMN_ARRAY, MEMBER(audit_record, decision) },
	{ "host", COLUMN_ARRAY, MEMBER(audit_record, host) },
	{ "port", COLUMN_INT, MEMBER(audit_record, port) },
	{ "method", COLUMN_ARRAY, MEMBER(audit_record, method) },
	{ "path", COLUMN_ARRAY, MEMBER(audit_record, path) },
	{ "rule", COLUMN_ARRAY, MEMBER(audit_record, rule) },
	{ "reason", COLUMN_ARRAY, MEMBER(audit_record, reason) },
	{ "secret_id", COLUMN_ARRAY, MEMBER(audit_record, secret_id) },
	{ "secret_name", COLUMN_ARRAY, MEMBER(audit_record, secret_name) },
	{ "events", COLUMN_INT, MEMBER(audit_record, events) },
	{ "created_at", COLUMN_INT, MEMBER(audit_record, created_at) },
	{ "last_at", COLUMN_INT, MEMBER(audit_record, last_at) },
	{ "dropped", COLUMN_INT, MEMBER(audit_record, dropped) },
	{ "summary_key", COLUMN_ARRAY, MEMBER(audit_record, summary_key.hex) },
};
const struct table audit_table = TABLE("audit", "audit record", audit_record);

struct search {
	struct db *db;
	const char *org_id;
	const struct scope *scope;
	const struct audit_filter *filter;
	struct id above, below; /* the records between these two are still to be read */
};

static int read_id(struct db *db, const char *sql, const struct value *params, struct id *id,
		   struct error *err)
{
	scoped(strings) found = { 0 };
	if (db_texts(db, sql, params, &found, err) < 0)
		return -1;
	text_copy(id->text, found.count ? found.items[0] : "");
	return 0;
}

/* The id of the last record that the next step reads, or "" if none is left. */
static int find_end_of_step(const struct search *search, struct id *end, struct error *err)
{
	const struct audit_filter *filter = search->filter;
	auto_free char *sql = xformat("SELECT %s(id) FROM (SELECT id FROM audit WHERE %s = $1 "
				      "AND id > $2 AND id < $3 ORDER BY id %s LIMIT %d) AS step",
				      filter->newest_first ? "min" : "max",
				      filter->sandbox_id ? "sandbox_id" : "org_id",
				      filter->newest_first ? "DESC" : "ASC", RECORDS_PER_STEP);
	return read_id(search->db, sql,
		       PARAMS(TEXT(filter->sandbox_id ?: search->org_id), TEXT(search->above.text),
			      TEXT(search->below.text)),
		       end, err);
}

static int list_step(const struct search *search, const struct id *end, size_t limit,
		     struct records *records, struct error *err)
{
	const struct audit_filter *filter = search->filter;
	/* A sandbox's records are found by its own index, which `||` makes the planner prefer. */
	scoped(buffer) tail = { 0 };
	buffer_add_text(&tail, filter->sandbox_id ? "WHERE sandbox_id = $4 AND org_id || '' = $1"
						  : "WHERE org_id = $1");
	buffer_add_text(&tail,
			" AND " WITHIN_SCOPE
			" AND ($5 IS NULL OR kind = $5) AND ($6 IS NULL OR decision = $6)"
			" AND ($7 IS NULL OR host = $7)"
			" AND ($8 IS NULL OR secret_id = $8 OR secret_name = $8)"
			" AND ($9 IS NULL OR sandbox_name = $9 OR length($9) >= 5 AND $9 IN ("
			"substr(sandbox_id, 1, length($9)), "
			"substr(sandbox_id, length(sandbox_id) - length($9) + 1)))"
			" AND (created_at >= $10 OR last_at >= $10) AND ($14 = 0 OR step = $14)");
	buffer_add_text(&tail, filter->newest_first
				       ? " AND id < $11 AND id >= $12 ORDER BY id DESC LIMIT $13"
				       : " AND id > $11 AND id <= $12 ORDER BY id LIMIT $13");
	const struct id *start = filter->newest_first ? &search->below : &search->above;
	return table_list(search->db, &audit_table, buffer_text(&tail),
			  PARAMS(TEXT(search->org_id), TEXT(search->scope->project),
				 TEXT(search->scope->user), TEXT(filter->sandbox_id),
				 TEXT(filter->kind), TEXT(filter->decision), TEXT(filter->host),
				 TEXT(filter->secret), TEXT(filter->sandbox), INT(filter->since),
				 TEXT(start->text), TEXT(end->text), INT(limit), INT(filter->step)),
			  records, err);
}

/* An audit record owns nothing, so its bytes are a copy of it. */
static void add_copies(struct records *all, const struct records *more)
{
	size_t size = sizeof(struct audit_record);
	if (!more->count)
		return;
	all->items = xrealloc(all->items, (all->count + more->count) * size);
	memcpy((char *)all->items + all->count * size, more->items, more->count * size);
	all->count += more->count;
}

int audit_list(struct db *db, const char *org_id, const struct scope *scope,
	       const struct audit_filter *filter, const struct page *page, struct records *records,
	       struct error *err)
{
	struct search search = { db, org_id, scope, filter, .below = { "z" } };
	struct id *start = filter->newest_first ? &search.below : &search.above;
	if (page->after[0])
		text_copy(start->text, page->after);
	if (filter->newer_than && strcmp(filter->newer_than, search.above.text) > 0)
		text_copy(search.above.text, filter->newer_than);
	if (filter->older_than && strcmp(filter->older_than, search.below.text) < 0)
		text_copy(search.below.text, filter->older_than);

	*records = (struct records){ .table = &audit_table };
	while (records->count < page->limit) {
		struct id end;
		scoped(records) found = { 0 };
		if (find_end_of_step(&search, &end, err) < 0)
			return -1;
		if (!end.text[0])
			return 0;
		if (list_step(&search, &end, page->limit - records->count, &found, err) < 0)
			return -1;
		add_copies(records, &found);
		*start = end;
		fiber_share();
	}
	return 0;
}

int audit_list_of_steps(struct db *db, const char *sandbox_id, int64_t first, int64_t last,
			size_t per_step, struct records *records, struct error *err)
{
	return table_list(db, &audit_table,
			  "WHERE id IN (SELECT id FROM ("
			  "  SELECT id, row_number() OVER (PARTITION BY step ORDER BY id) AS place "
			  "  FROM audit WHERE sandbox_id = $1 AND step BETWEEN $2 AND $3 "
			  "  AND NOT (kind = 'dns' AND decision = 'allow')) AS ranked "
			  "WHERE place <= $4) ORDER BY step, id",
			  PARAMS(TEXT(sandbox_id), INT(first), INT(last), INT(per_step)), records,
			  err);
}

int audit_newest_id(struct db *db, struct id *id, struct error *err)
{
	return read_id(db, "SELECT id FROM audit ORDER BY id DESC LIMIT 1", NULL, id, err);
}
