#include "api/native/paging.h"

#include <inttypes.h>

#include "base/fiber.h"
#include "base/file.h"
#include "http/url.h"

#define DEFAULT_LIMIT 100
#define LIMIT_MAX 1000
#define PAGE_BYTES_MAX MIB(8)

int pager_init(struct pager *pager, struct request *request, const char *collection,
	       const char *owner, struct error *err)
{
	*pager = (struct pager){ 0 };
	buffer_add_text(&pager->text, "{\"data\":[");
	text_print(pager->prefix, "pc1_%.16s.",
		   digest_of(bytes_of_text(path_of("%s %s", collection, owner).text)).hex);

	scoped(buffer) cursor = { 0 };
	uint64_t limit = 0;
	if (request_query_number(request, "limit", 65535, "from 0 to 65535", &limit, err) < 0 ||
	    query_get(request->query, "cursor", &cursor, err) < 0)
		return -1;
	pager->page.limit = (limit ? lesser(limit, LIMIT_MAX) : DEFAULT_LIMIT) + 1;

	/* The cursor needs no signature: every query is confined to its owner anyway. */
	const char *after = text_after(buffer_text(&cursor), pager->prefix);
	if (cursor.len && !text_made_of(after, LETTERS DIGITS "_-", 1, ID_SIZE - 1))
		return error_field(err, "cursor", "cursor does not belong to this collection");
	text_copy(pager->page.after, cursor.len ? after : "");
	return 0;
}

void pager_clear(struct pager *pager)
{
	buffer_clear(&pager->text);
}

bool pager_add(struct pager *pager, const char *id, json_t *item)
{
	json_auto_t *owned_item = item;
	scoped(buffer) text = { 0 };
	fiber_share();
	api_write_json(owned_item, &text);
	bool is_too_long = pager->count && pager->text.len + text.len > PAGE_BYTES_MAX;
	pager->more = pager->count + 1 == pager->page.limit || is_too_long;
	if (pager->more)
		return false;
	if (pager->count++)
		buffer_add_text(&pager->text, ",");
	buffer_add(&pager->text, buffer_bytes(&text));
	text_copy(pager->last_id, id);
	return true;
}

int pager_reply(struct pager *pager, struct request *request)
{
	json_auto_t *next =
		pager->more ? json_sprintf("%s%s", pager->prefix, pager->last_id) : json_null();
	buffer_add_text(&pager->text, "],\"next_cursor\":");
	json_write(next, &pager->text);
	buffer_add_text(&pager->text, "}");
	return api_reply_json_text(request->call, 200, buffer_bytes(&pager->text));
}

int pager_reply_from(struct request *request, const char *collection, const json_t *items,
		     struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(buffer) limit = { 0 };
	uint64_t next = 0;
	if (pager_init(&pager, request, collection, "", err) < 0)
		return -1;
	if (query_get(request->query, "limit", &limit, err) == 0)
		pager.page.limit = SIZE_MAX;
	if (pager.page.after[0] && !text_to_u64(pager.page.after, &next))
		return error_field(err, "cursor", "cursor does not belong to this collection");
	for (; next < json_array_size(items); next++) {
		json_t *item = json_incref(json_array_get(items, next));
		if (!pager_add(&pager, path_of("%" PRIu64, next + 1).text, item))
			break;
	}
	return pager_reply(&pager, request);
}
