#include "api/pager.h"

#include <inttypes.h>

#include "api/common.h"
#include "base/fiber.h"

#define PAGE_BYTES_MAX MIB(8)
#define BATCH_MIN 100 /* so that a small page of a filtered list does not cost a query an item */

void pager_start(struct pager *pager, size_t limit, const char *after)
{
	*pager = (struct pager){ .limit = limit, .page.limit = limit + 1 };
	text_copy(pager->page.after, after);
}

void pager_clear(struct pager *pager)
{
	buffer_clear(&pager->items);
}

bool pager_add(struct pager *pager, const char *place, json_t *item)
{
	json_auto_t *owned_item = item;
	scoped(buffer) text = { 0 };
	fiber_share();
	api_write_json(owned_item, &text);
	bool is_too_long = pager->count && pager->items.len + text.len > PAGE_BYTES_MAX;
	pager->has_more = pager->count == pager->limit || is_too_long;
	if (pager->has_more)
		return false;
	if (pager->count++)
		buffer_add_text(&pager->items, ",");
	buffer_add(&pager->items, buffer_bytes(&text));
	text_copy(pager->last_place, place);
	return true;
}

/* Moves `next` past each record that it has looked at. */
static int add_batch(struct pager *pager, const struct listing *listing,
		     const struct records *batch, struct page *next, struct error *err)
{
	for (size_t i = 0; i < batch->count && !pager->has_more; i++) {
		const char *record = (const char *)batch->items + i * batch->table->record_size;
		text_copy(next->after, listing->place_of ? listing->place_of(record) : record);
		json_t *view = NULL;
		if (listing->show(listing->context, record, &view, err) < 0) {
			json_decref(view);
			return -1;
		}
		if (view)
			pager_add(pager, next->after, view);
	}
	return 0;
}

int pager_fill(struct pager *pager, const struct listing *listing, struct error *err)
{
	struct page next = pager->page;
	next.limit = BATCH_MIN + 1;
	for (;;) {
		scoped(records) batch = { 0 };
		if (listing->fetch(listing->context, &next, &batch, err) < 0)
			return -1;
		if (add_batch(pager, listing, &batch, &next, err) < 0)
			return -1;
		if (pager->has_more || batch.count < next.limit)
			return 0;
		fiber_share();
	}
}

void pager_fill_from(struct pager *pager, const json_t *items, uint64_t first)
{
	for (uint64_t i = first; i < json_array_size(items); i++) {
		char place[ID_SIZE];
		text_print(place, "%" PRIu64, i + 1);
		if (!pager_add(pager, place, json_incref(json_array_get(items, i))))
			return;
	}
}

void pager_write_array(const struct pager *pager, struct buffer *text)
{
	buffer_add_text(text, "[");
	buffer_add(text, buffer_bytes(&pager->items));
	buffer_add_text(text, "]");
}
