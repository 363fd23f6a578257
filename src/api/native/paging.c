#include "api/native/paging.h"

#include "api/native/query.h"
#include "base/file.h"
#include "schema/tables.h"

#define DEFAULT_LIMIT 100
#define LIMIT_MAX 1000

struct page_query {
	int64_t limit;
	const char *cursor;
};

// clang-format off
const struct schema page_query_schema = { TYPE_OBJECT, FIELDS(
	{ "limit", RANGE(0, 65535),
	  "The most items on the page. 0 or absent means 100, and no page has over 1000.",
	  INTO(page_query, limit) },
	{ "cursor", STRING,
	  "The `next_cursor` of the page before.", EMPTY_IS_ABSENT, INTO(page_query, cursor) },
) };
// clang-format on

static int refuse_cursor(struct error *err)
{
	return error_field(err, "cursor", "cursor does not belong to this collection");
}

int request_read_page(struct request *request, const char *collection, const char *owner,
		      struct pager *pager, struct error *err)
{
	text_print(request->cursor_prefix, "pc1_%.16s.",
		   digest_of(bytes_of_text(path_of("%s %s", collection, owner).text)).hex);

	struct page_query query = { 0 };
	if (request_read_query_as(request, &page_query_schema, &query, sizeof(query), err) < 0)
		return -1;

	/* The cursor needs no signature: every query is confined to its owner anyway. */
	const char *after = query.cursor ? text_after(query.cursor, request->cursor_prefix) : "";
	if (query.cursor && !text_made_of(after, LETTERS DIGITS "_-", 1, ID_SIZE - 1))
		return refuse_cursor(err);
	pager_start(pager, query.limit ? (size_t)lesser(query.limit, LIMIT_MAX) : DEFAULT_LIMIT,
		    after);
	return 0;
}

int reply_page(struct request *request, const struct pager *pager)
{
	json_auto_t *next = json_null();
	if (pager->has_more)
		next = json_sprintf("%s%s", request->cursor_prefix, pager->last_place);
	scoped(buffer) text = { 0 };
	buffer_add_text(&text, "{\"data\":");
	pager_write_array(pager, &text);
	buffer_add_text(&text, ",\"next_cursor\":");
	json_write(next, &text);
	buffer_add_text(&text, "}");
	return api_reply_json_text(request->call, 200, buffer_bytes(&text));
}

int reply_page_of_records(struct request *request, struct pager *pager, const struct records *found,
			  json_t *(*view)(const void *record))
{
	for (size_t i = 0; i < found->count; i++) {
		const char *record = (const char *)found->items + i * found->table->record_size;
		if (!pager_add(pager, record, view(record)))
			break;
	}
	return reply_page(request, pager);
}

int reply_page_of_array(struct request *request, const char *collection, const json_t *items,
			struct error *err)
{
	scoped(pager) pager = { 0 };

	uint64_t first = 0;
	if (request_read_page(request, collection, "", &pager, err) < 0)
		return -1;
	if (!json_object_get(request->query_values, "limit"))
		pager.limit = SIZE_MAX;
	if (pager.page.after[0] && !text_to_u64(pager.page.after, &first))
		return refuse_cursor(err);
	pager_fill_from(&pager, items, first);
	return reply_page(request, &pager);
}
