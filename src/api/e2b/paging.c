#include "api/e2b/paging.h"

#include "base/fiber.h"
#include "http/url.h"

#define PAGE_MAX 100

static int read_limit(const struct e2b_call *call, size_t *most, struct error *err)
{
	int64_t limit = PAGE_MAX;
	if (e2b_query_number(call, "limit", &limit, err) < 0)
		return -1;
	*most = (size_t)lesser(limit, PAGE_MAX);
	if (!limit)
		return error_set(err, ERR_INVALID, "limit must be 1 or more");
	return 0;
}

static int read_token(const struct e2b_call *call, const char *id_prefix, struct page *page,
		      struct error *err)
{
	scoped(buffer) token = { 0 };
	struct id after = { 0 };
	if (query_get(call->query, "nextToken", &token, err) < 0)
		return -1;
	if (token.len && !id_of_digits(id_prefix, buffer_bytes(&token), &after))
		return error_set(err, ERR_INVALID, "nextToken must be that of an earlier reply");
	text_copy(page->after, after.text);
	return 0;
}

int e2b_reply_page(struct e2b_call *call, const struct e2b_listing *listing, struct error *err)
{
	json_auto_t *views = json_array();
	struct page page = { .limit = PAGE_MAX, .oldest_first = listing->oldest_first };
	struct id last_shown = { 0 };
	size_t most;
	if (read_limit(call, &most, err) < 0 ||
	    read_token(call, listing->id_prefix, &page, err) < 0)
		return -1;
	for (bool has_more = true; has_more; fiber_share()) {
		scoped(records) batch = { 0 };
		if (listing->fetch(call, &page, &batch, err) < 0)
			return -1;
		has_more = batch.count == page.limit;
		for (size_t i = 0; i < batch.count; i++) {
			const char *record = (char *)batch.items + i * batch.table->record_size;
			json_auto_t *view = NULL;
			text_copy(page.after,
				  listing->place_of ? listing->place_of(record) : record);
			if (listing->show(call, listing->filter, record, &view, err) < 0)
				return -1;
			if (view && json_array_size(views) == most) {
				http_add_field(call->http, "X-Next-Token",
					       id_digits(last_shown.text).text);
				return e2b_reply(call, 200, json_incref(views));
			}
			if (view && json_array_append(views, view) == 0)
				text_copy(last_shown.text, page.after);
		}
	}
	return e2b_reply(call, 200, json_incref(views));
}

int e2b_reply_slice(struct e2b_call *call, json_t *views, struct error *err)
{
	json_auto_t *all = views;
	int64_t first = 0;
	size_t most;
	if (read_limit(call, &most, err) < 0 ||
	    e2b_query_number(call, "nextToken", &first, err) < 0)
		return -1;
	json_t *slice = json_array();
	size_t place = (size_t)first;
	while (place < json_array_size(all) && json_array_size(slice) < most)
		json_array_append(slice, json_array_get(all, place++));
	if (place < json_array_size(all))
		http_add_field(call->http, "X-Next-Token", path_of("%zu", place).text);
	return e2b_reply(call, 200, slice);
}
