#include "control/webhooks/webhooks.h"

#include "base/clock.h"
#include "control/egress/fetch.h"
#include "control/history/history.h"
#include "control/webhooks/signature.h"

static bool type_matches(const char *pattern, const char *type)
{
	size_t length = strcspn(pattern, "*");
	if (length && text_equal(pattern + length - 1, ".*"))
		return strncmp(pattern, type, length) == 0;
	return text_equal(pattern, type);
}

bool webhook_wants(const struct webhook *webhook, const char *type)
{
	for (size_t i = 0; i < json_array_size(webhook->types); i++)
		if (type_matches(json_string_value(json_array_get(webhook->types, i)), type))
			return true;
	return !json_array_size(webhook->types);
}

static int check_type(const char *pattern, struct error *err)
{
	scoped(buffer) known = { 0 };
	for (const char *const *type = event_type_names; *type; type++) {
		if (type_matches(pattern, *type))
			return 0;
		buffer_printf(&known, "%s%s", known.len ? ", " : "", *type);
	}
	return error_field(err, "events", "'%.60s' is no type of event; there are %s", pattern,
			   buffer_text(&known));
}

static int check_request(const struct webhooks *webhooks, const struct webhook_request *request,
			 struct error *err)
{
	for (size_t i = 0; i < json_array_size(request->types); i++)
		if (check_type(json_string_value(json_array_get(request->types, i)), err) < 0)
			return -1;
	const struct fetch_request target = { webhooks->policies, .url = request->url };
	if (fetch_check_target(&target, err) == 0)
		return 0;
	const struct error why = *err;
	return error_field(err, "url", "url: %s", why.text);
}

static void draft(const struct caller *caller, const struct webhook_request *request,
		  struct webhook *webhook)
{
	*webhook = (struct webhook){
		.scope = caller->scope,
		.target = json_pack("{ss ss}", "url", request->url, "secret",
				    webhook_secret_new().text),
		.types = request->types ? json_incref(request->types) : json_array(),
		.created_at = wall_ms(),
	};
	text_copy(webhook->id, id_new(WEBHOOK_PREFIX).text);
	text_copy(webhook->org_id, caller->org_id);
	text_copy(webhook->key_id, caller->key_id);
}

int webhooks_create(const struct webhooks *webhooks, const struct caller *caller,
		    const struct webhook_request *request, struct webhook *webhook,
		    struct error *err)
{
	struct db *db = webhooks->db;
	if (check_request(webhooks, request, err) < 0)
		return -1;
	/* What has happened before is no news to the webhook. */
	if (event_log_catch_up(webhooks->events, err) < 0)
		return -1;
	struct event_range so_far;
	if (events_find_range(db, caller->org_id, &so_far, err) < 0)
		return -1;
	draft(caller, request, webhook);
	webhook->place = so_far.last;

	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, caller->org_id, err) < 0)
		return -1;
	int64_t count;
	if (webhook_count(db, caller->org_id, &count, err) < 0)
		return -1;
	if (count >= WEBHOOKS_PER_ORG)
		return error_set(err, ERR_CONFLICT, "an organisation may have %d webhooks",
				 WEBHOOKS_PER_ORG);
	if (webhook_put(db, webhook, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int webhooks_get(const struct webhooks *webhooks, const struct caller *caller, const char *id,
		 struct webhook *webhook, struct error *err)
{
	if (webhook_find(webhooks->db, id, webhook, err) < 0)
		return -1;
	if (!caller_reaches(caller, webhook->org_id, &webhook->scope))
		return error_set(err, ERR_NOT_FOUND, "no such webhook");
	return 0;
}

int webhooks_list(const struct webhooks *webhooks, const struct caller *caller,
		  const struct page *page, struct records *found, struct error *err)
{
	return webhook_list(webhooks->db, caller->org_id, &caller->scope, page, found, err);
}

int webhooks_delete(const struct webhooks *webhooks, const struct caller *caller, const char *id,
		    struct error *err)
{
	scoped(webhook) webhook = { 0 };
	if (webhooks_get(webhooks, caller, id, &webhook, err) < 0)
		return -1;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, webhooks->db, DURABLE, id, err) < 0)
		return -1;
	if (webhook_remove(webhooks->db, id, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int webhooks_list_failures(const struct webhooks *webhooks, const struct caller *caller,
			   const char *id, const struct page *page, struct records *found,
			   struct error *err)
{
	scoped(webhook) webhook = { 0 };
	if (webhooks_get(webhooks, caller, id, &webhook, err) < 0)
		return -1;
	return delivery_list(webhooks->db, id, page, found, err);
}
