#include "api/native/paging.h"

#include "base/file.h"
#include "http/url.h"

#define DEFAULT_LIMIT 100
#define LIMIT_MAX 1000

static int refuse_cursor(struct error *err)
{
	return error_field(err, "cursor", "cursor does not belong to this collection");
}

int request_read_page(struct request *request, const char *collection, const char *owner,
		      struct pager *pager, struct error *err)
{
	text_print(request->cursor_prefix, "pc1_%.16s.",
		   digest_of(bytes_of_text(path_of("%s %s", collection, owner).text)).hex);

	scoped(buffer) cursor = { 0 };
	uint64_t limit = 0;
	if (request_query_number(request, "limit", 65535, "from 0 to 65535", &limit, err) < 0 ||
	    query_get(request->query, "cursor", &cursor, err) < 0)
		return -1;

	/* The cursor needs no signature: every query is confined to its owner anyway. */
	const char *after = text_after(buffer_text(&cursor), request->cursor_prefix);
	if (cursor.len && !text_made_of(after, LETTERS DIGITS "_-", 1, ID_SIZE - 1))
		return refuse_cursor(err);
	pager_start(pager, limit ? lesser(limit, LIMIT_MAX) : DEFAULT_LIMIT, after ? after : "");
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
	scoped(buffer) limit = { 0 };
	uint64_t first = 0;
	if (request_read_page(request, collection, "", &pager, err) < 0)
		return -1;
	if (query_get(request->query, "limit", &limit, err) == 0)
		pager.limit = SIZE_MAX;
	if (pager.page.after[0] && !text_to_u64(pager.page.after, &first))
		return refuse_cursor(err);
	pager_fill_from(&pager, items, first);
	return reply_page(request, &pager);
}
