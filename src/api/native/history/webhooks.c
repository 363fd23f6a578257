/* Routes for webhooks. */
#include "api/native/paging.h"
#include "api/native/route.h"

#define WEBHOOK "/v1/webhooks/{wh_}"

// clang-format off
static const struct schema webhook_schema = { TYPE_VIEW, "Webhook",
	"A URL that events are posted to.", FIELDS(
	{ "id", STRING, "The webhook's id." },
	{ "url", STRING, "Where events are posted." },
	{ "events", ARRAY_OF(STRING), "The types that it gets. It gets all if this is empty." },
	{ "state", CHOICE("active", "disabled"), "Whether it still gets them." },
	{ "state_reason", STRING, "Why it is disabled.", NULLABLE },
	{ "key_id", STRING, "The API key that made it, whose scope it has." },
	{ "created_at", TIME, "When it was made." },
	{ "secret", STRING, "What its requests are signed with. Only a create shows it.", OPTIONAL },
) };

static json_t *webhook_view(const void *row)
{
	const struct webhook *webhook = row;
	return json_pack("{ss ss sO ss so ss so}",
		"id", webhook->id,
		"url", json_get_text(webhook->target, "url"),
		"events", webhook->types,
		"state", webhook->why_disabled[0] ? "disabled" : "active",
		"state_reason", json_text_or_null(webhook->why_disabled),
		"key_id", webhook->key_id,
		"created_at", json_time_or_null(webhook->created_at));
}

static const struct schema failure_schema = { TYPE_VIEW, "WebhookFailure",
	"An event whose delivery has failed at least once.", FIELDS(
	{ "event_id", STRING, "The event's id." },
	{ "type", STRING, "The event's type." },
	{ "state", CHOICE_AMONG(delivery_state_names), "What has become of the delivery." },
	{ "attempts", INTEGER, "How often it has been tried." },
	{ "error", STRING, "Why the last attempt that failed did." },
	{ "first_attempt_at", TIME, "When it was first tried." },
	{ "last_attempt_at", TIME, "When it was last tried." },
	{ "next_attempt_at", TIME, "When it is tried again.", NULLABLE },
) };

static json_t *failure_view(const void *row)
{
	const struct delivery *delivery = row;
	bool is_retried = delivery->state == DELIVERY_RETRYING;
	return json_pack("{ss ss ss sI so so so so}",
		"event_id", delivery->event_id,
		"type", delivery->type,
		"state", delivery_state_names[delivery->state],
		"attempts", (json_int_t)delivery->attempts,
		"error", json_text(delivery->failure),
		"first_attempt_at", json_time_or_null(delivery->created_at),
		"last_attempt_at", json_time_or_null(delivery->updated_at),
		"next_attempt_at", json_time_or_null(is_retried ? delivery->next_at : 0));
}

static const struct schema create_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "url", LENGTH(1, WEBHOOK_URL_MAX),
	  "An HTTP or HTTPS URL. A private address must be one that the operator has opened.",
	  REQUIRED, INTO(webhook_request, url) },
	{ "events", ARRAY_OF(LENGTH(1, 64), LIMITS(0, 64)),
	  "The types of events that it gets, such as `sandbox.failed` or `sandbox.*`. By default it "
	  "gets all.", INTO(webhook_request, types) },
) };
// clang-format on

static int create_webhook(struct request *request, struct error *err)
{
	struct webhook_request asked = { 0 };
	if (request_read_body(request, &asked, err) < 0)
		return -1;
	scoped(webhook) webhook = { 0 };
	if (webhooks_create(request->services->webhooks, &request->caller, &asked, &webhook, err) <
	    0)
		return -1;
	json_t *view = webhook_view(&webhook);
	json_object_set(view, "secret", json_object_get(webhook.target, "secret"));
	return reply_json(request, 201, view);
}

static int list_webhooks(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	if (request_read_page(request, "webhooks", request->caller.org_id, &pager, err) < 0)
		return -1;
	scoped(records) found = { 0 };
	if (webhooks_list(request->services->webhooks, &request->caller, &pager.page, &found, err) <
	    0)
		return -1;
	return reply_page_of_records(request, &pager, &found, webhook_view);
}

static int get_webhook(struct request *request, struct error *err)
{
	scoped(webhook) webhook = { 0 };
	if (webhooks_get(request->services->webhooks, &request->caller, request->params[0],
			 &webhook, err) < 0)
		return -1;
	return reply_json(request, 200, webhook_view(&webhook));
}

static int delete_webhook(struct request *request, struct error *err)
{
	if (webhooks_delete(request->services->webhooks, &request->caller, request->params[0],
			    err) < 0)
		return -1;
	return reply_no_content(request);
}

static int list_failures(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	if (request_read_page(request, "failures", request->params[0], &pager, err) < 0)
		return -1;
	scoped(records) found = { 0 };
	if (webhooks_list_failures(request->services->webhooks, &request->caller,
				   request->params[0], &pager.page, &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, failure_view);
}

// clang-format off
static const struct route routes[] = {
	{ "POST", "/v1/webhooks", KEY, create_webhook,
	  DOC("createWebhook", "Have events posted to a URL"),
	  BODY(&create_schema), REPLY(201, "The webhook, with its secret.", &webhook_schema) },
	{ "GET", "/v1/webhooks", KEY, list_webhooks,
	  DOC("listWebhooks", "List webhooks"), REPLY_PAGE(&webhook_schema) },
	{ "GET", WEBHOOK, KEY, get_webhook,
	  DOC("getWebhook", "Get a webhook"), REPLY(200, "The webhook.", &webhook_schema) },
	{ "DELETE", WEBHOOK, KEY, delete_webhook,
	  DOC("deleteWebhook", "Delete a webhook"), REPLY(204, "The webhook is deleted.") },
	{ "GET", WEBHOOK "/failures", KEY, list_failures,
	  DOC("listWebhookFailures", "List the deliveries that have failed, the newest first"),
	  REPLY_PAGE(&failure_schema) },
};
// clang-format on

const struct route_table webhook_routes = { "Events and webhooks", routes, COUNT(routes) };
