#include "api/e2b/paging.h"

#include "http/url.h"

#define PAGE_MAX 100
#define WHOLE_MAX 10000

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

static int read_token(const struct e2b_call *call, const char *id_prefix, struct id *after,
		      struct error *err)
{
	scoped(buffer) token = { 0 };
	if (query_get(call->query, "nextToken", &token, err) < 0)
		return -1;
	if (token.len && !id_of_digits(id_prefix, buffer_bytes(&token), after))
		return error_set(err, ERR_INVALID, "nextToken must be that of an earlier reply");
	return 0;
}

static int reply(struct e2b_call *call, const struct pager *pager, const char *next_token)
{
	if (pager->has_more)
		http_add_field(call->http, "X-Next-Token", next_token);
	scoped(buffer) body = { 0 };
	pager_write_array(pager, &body);
	return api_reply_json_text(call->http, 200, buffer_bytes(&body));
}

int e2b_reply_page(struct e2b_call *call, const char *id_prefix, enum list_order order,
		   const struct listing *listing, struct error *err)
{
	size_t limit;
	struct id after = { 0 };
	if (read_limit(call, &limit, err) < 0 || read_token(call, id_prefix, &after, err) < 0)
		return -1;
	scoped(pager) pager = { 0 };
	pager_start(&pager, limit, after.text);
	pager.page.oldest_first = order == OLDEST_FIRST;
	if (pager_fill(&pager, listing, err) < 0)
		return -1;
	return reply(call, &pager, id_digits(pager.last_place).text);
}

int e2b_reply_whole(struct e2b_call *call, const struct listing *listing, struct error *err)
{
	scoped(pager) pager = { 0 };
	pager_start(&pager, WHOLE_MAX, "");
	if (pager_fill(&pager, listing, err) < 0)
		return -1;
	if (pager.has_more)
		return error_set(
			err, ERR_INVALID,
			"the list is too long for one reply; the route under /v2 has pages");
	return reply(call, &pager, "");
}

json_t *e2b_slice(struct e2b_call *call, const json_t *views, struct error *err)
{
	size_t limit;
	int64_t first = 0;
	if (read_limit(call, &limit, err) < 0 ||
	    e2b_query_number(call, "nextToken", &first, err) < 0)
		return NULL;
	json_t *page = json_array();
	size_t next = (size_t)first;
	for (; next < json_array_size(views) && json_array_size(page) < limit; next++)
		json_array_append(page, json_array_get(views, next));
	if (next < json_array_size(views))
		http_add_field(call->http, "X-Next-Token", path_of("%zu", next).text);
	return page;
}
