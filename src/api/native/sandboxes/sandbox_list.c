/* The route that lists sandboxes. */
#include "api/native/paging.h"
#include "api/native/route.h"
#include "api/native/sandboxes/sandbox_filter.h"
#include "api/native/sandboxes/sandbox_view.h"
#include "api/native/schemas.h"

// clang-format off
/* sandbox_filter.c reads these. */
static const struct schema list_query = { TYPE_OBJECT, FIELDS(
	{ "state", ARRAY_OF(&sandbox_state_schema, LIMITS(1, NO_MAX)),
	  "Lists only sandboxes in one of these states, which commas separate." },
	{ "name", STRING, "Lists only sandboxes with exactly this name." },
	{ "metadata.*", STRING, "Lists only sandboxes with this value under that key.", UNLISTED },
) };
// clang-format on

struct sandbox_listing {
	struct request *request;
	struct sandbox_filter filter;
};

static void sandbox_listing_clear(struct sandbox_listing *listing)
{
	sandbox_filter_clear(&listing->filter);
}

static int fetch_batch(void *context, const struct page *page, struct records *batch,
		       struct error *err)
{
	const struct request *request = ((struct sandbox_listing *)context)->request;
	return sandboxes_list(request->services->sandboxes, &request->caller, page, batch, err);
}

static int show_match(void *context, const void *sandbox, json_t **view, struct error *err)
{
	const struct sandbox_listing *listing = context;
	if (sandbox_filter_passes(&listing->filter, sandbox))
		*view = sandbox_view(listing->request->services, sandbox);
	return 0;
}

static const char *place_of(const void *sandbox)
{
	return sandbox_place(sandbox);
}

static int list_sandboxes(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(sandbox_listing) context = { request };
	struct listing listing = { fetch_batch, show_match, &context, place_of };
	if (request_read_page(request, "sandboxes", request->caller.org_id, &pager, err) < 0 ||
	    sandbox_filter_parse(request->query, &context.filter, err) < 0 ||
	    pager_fill(&pager, &listing, err) < 0)
		return -1;
	return reply_page(request, &pager);
}

// clang-format off
static const struct route routes[] = {
	{ "GET", "/v1/sandboxes", KEY, list_sandboxes,
	  DOC("listSandboxes", "List sandboxes, the newest first"),
	  .details = "`metadata.KEY=VALUE` in the query, for any number of keys, lists only "
	    "sandboxes with that metadata. A sandbox must pass every filter.",
	  .query = &list_query, REPLY_PAGE(&sandbox_schema) },
};
// clang-format on

const struct route_table sandbox_list_routes = { "Sandboxes", routes, COUNT(routes) };
