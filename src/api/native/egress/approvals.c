/* Routes for the requests that wait for a person's approval. */
#include "api/native/paging.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "control/sandboxes/answers.h"

struct list_query {
	const char *sandbox_id;
};

// clang-format off
static const struct schema approval_schema = { TYPE_VIEW, "Approval",
	"A request or a connection that no rule covers, and that waits for a person.", FIELDS(
	{ "id", STRING, "The question's id." },
	{ "sandbox_id", STRING, "The sandbox that asks." },
	{ "sandbox_name", STRING, "Its name, if it has one.", NULLABLE },
	{ "host", STRING, "The host's name or address." },
	{ "port", INTEGER, "The port." },
	{ "method", STRING, "The method of an HTTP request.", OPTIONAL },
	{ "path", STRING, "Its path, without the query. One that was cut ends in ` ...`.", OPTIONAL },
	{ "created_at", TIME, "When it was asked." },
	{ "expires_at", TIME, "When no answer comes to mean no." },
) };

static json_t *approval_view(const void *row)
{
	const struct approval *approval = row;
	bool is_request = approval->method[0];
	return json_pack("{ss ss so ss sI ss* ss* so so}",
		"id", approval->id,
		"sandbox_id", approval->sandbox_id,
		"sandbox_name", json_text_or_null(approval->sandbox_name),
		"host", approval->host,
		"port", (json_int_t)approval->port,
		"method", is_request ? approval->method : NULL,
		"path", is_request ? approval->path : NULL,
		"created_at", json_time_or_null(approval->created_at),
		"expires_at", json_time_or_null(approval->expires_at));
}

static const struct schema list_schema = { TYPE_OBJECT, FIELDS(
	{ "sandbox_id", &sandbox_id_schema, "Lists only this sandbox's questions.",
	  INTO(list_query, sandbox_id) },
) };

static const struct schema consent_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "once", BOOLEAN, "Lets only the requests that now wait go, and adds no rule.",
	  INTO(consent, once) },
	{ "narrow", BOOLEAN, "Limits the new rule to the request's method and path.",
	  INTO(consent, narrow) },
) };
// clang-format on

static int list_approvals(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	if (request_read_page(request, "approvals", request->caller.org_id, &pager, err) < 0)
		return -1;
	struct list_query query = { .sandbox_id = "" };
	if (request_read_query(request, &query, err) < 0)
		return -1;
	scoped(records) found = { 0 };
	if (answers_list(request->services->sandboxes, &request->caller, query.sandbox_id,
			 &pager.page, &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, approval_view);
}

static int approve(struct request *request, struct error *err)
{
	struct consent consent = { 0 };
	if (request_read_body(request, &consent, err) < 0)
		return -1;
	if (answers_approve(request->services->sandboxes, &request->caller, request->params[0],
			    &consent, err) < 0)
		return -1;
	return reply_no_content(request);
}

static int reject(struct request *request, struct error *err)
{
	if (answers_reject(request->services->sandboxes, &request->caller, request->params[0],
			   err) < 0)
		return -1;
	return reply_no_content(request);
}

// clang-format off
static const struct route routes[] = {
	{ "GET", "/v1/approvals", KEY, list_approvals,
	  DOC("listApprovals", "List the requests that wait for a person"),
	  .query = &list_schema, REPLY_PAGE(&approval_schema) },
	{ "POST", "/v1/approvals/{}:approve", KEY, approve,
	  DOC("approveRequest", "Let a waiting request go"),
	  .details = "Without `once`, the sandbox's policy gains a rule for the host and the port. If "
		     "the host has rules for single paths, the new rule has the method and the path too.",
	  OPTIONAL_BODY(&consent_schema), REPLY(204, "The request is approved.") },
	{ "POST", "/v1/approvals/{}:reject", KEY, reject,
	  DOC("rejectRequest", "Refuse a waiting request"), REPLY(204, "The request is refused.") },
};
// clang-format on

const struct route_table approval_routes = { "Approvals", routes, COUNT(routes) };
