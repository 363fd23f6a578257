#include "store/bucket/blobs.h"

#include "base/alloc.h"
#include "base/fiber.h"

void blob_page_add(struct blob_page *page, const char *key, uint64_t size, int64_t modified_ms)
{
	page->items = xrealloc(page->items, (page->count + 1) * sizeof(*page->items));
	page->items[page->count++] = (struct blob){ xstrdup(key), size, modified_ms };
}

void blob_page_clear(struct blob_page *page)
{
	for (size_t i = 0; i < page->count; i++)
		free(page->items[i].key);
	free(page->items);
	free(page->next);
	*page = (struct blob_page){ 0 };
}

void blobs_free(struct blobs *blobs)
{
	if (blobs)
		blobs->ops->free(blobs);
}

static int note_outage(struct blobs *blobs, int result, const struct error *err)
{
	if (result < 0 && err->kind == ERR_UNAVAILABLE && !fiber_interrupted()) {
		blobs->outages++;
		blobs->last_outage = *err;
	}
	return result;
}

int blobs_put(struct blobs *blobs, const char *key, struct bytes data, struct error *err)
{
	return note_outage(blobs, blobs->ops->put(blobs, key, data, err), err);
}

int blobs_get(struct blobs *blobs, const char *key, size_t max, struct buffer *out,
	      struct error *err)
{
	return note_outage(blobs, blobs->ops->get(blobs, key, max, out, err), err);
}

enum lookup blobs_exists(struct blobs *blobs, const char *key, struct error *err)
{
	return note_outage(blobs, blobs->ops->exists(blobs, key, err), err);
}

int blobs_list(struct blobs *blobs, const char *prefix, struct blob_page *page, struct error *err)
{
	auto_free char *from = take(page->next);
	blob_page_clear(page);
	return note_outage(blobs, blobs->ops->list(blobs, prefix, from, page, err), err);
}

int blobs_remove(struct blobs *blobs, const char *key, struct error *err)
{
	return note_outage(blobs, blobs->ops->remove(blobs, key, err), err);
}

int blobs_check_since(const struct blobs *blobs, uint64_t outages, struct error *err)
{
	if (blobs->outages == outages)
		return fiber_check_interrupt(err);
	*err = blobs->last_outage;
	return -1;
}
