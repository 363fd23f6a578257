/* Routes for secrets. No reply holds a value. */
#include "control/egress/secrets.h"

#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "http/url.h"

// clang-format off
static json_t *secret_view(const void *row)
{
	const struct stored_secret *secret = row;
	json_t *rate = !secret->rate_requests ? NULL : json_pack("{sI sI}",
		"requests", (json_int_t)secret->rate_requests,
		"per_seconds", (json_int_t)secret->rate_seconds);
	return json_pack("{ss ss sO s{so so so} so? sI so so}",
		"id", secret->id,
		"name", secret->name,
		"hosts", secret->hosts,
		"scope",
			"project", json_text_or_null(secret->scope.project),
			"user", json_text_or_null(secret->scope.user),
			"sandbox_id", json_text_or_null(secret->sandbox_id),
		"rate_limit", rate,
		"version", (json_int_t)secret->version,
		"created_at", json_time_or_null(secret->created_at),
		"updated_at", json_time_or_null(secret->updated_at));
}
// clang-format on

static int read_secret(struct request *request, const char *const *known,
		       struct secret_request *wish, struct error *err)
{
	if (request_read_strict_json(request, known, err) < 0)
		return -1;

	const json_t *body = request->body;
	json_t *rate = NULL;
	wish->sets_rate = json_object_get(body, "rate_limit");
	if (member_required(body, "value", err) < 0 ||
	    member_text(body, "value", &wish->value, err) < 0 ||
	    member_of_type(body, "hosts", JSON_ARRAY, &wish->hosts, err) < 0 ||
	    member_of_type(body, "rate_limit", JSON_OBJECT, &rate, err) < 0 ||
	    (rate && members_known(rate, STRINGS("requests", "per_seconds"), err) < 0))
		return -1;
	wish->rate_seconds = rate ? 60 : 0;
	if (member_int(rate, "requests", &wish->rate_requests, err) < 0 ||
	    member_int(rate, "per_seconds", &wish->rate_seconds, err) < 0)
		return -1;
	if (rate && !wish->rate_requests)
		return error_field(err, "rate_limit.requests",
				   "rate_limit.requests must be 1 or more");
	return 0;
}

int create_secret(struct request *request, struct error *err)
{
	struct secret_request wish = { 0 };
	scoped(stored_secret) secret = { 0 };
	json_t *scope = NULL;
	if (read_secret(request, STRINGS("name", "value", "hosts", "scope", "rate_limit"), &wish,
			err) < 0 ||
	    member_required(request->body, "name", err) < 0 ||
	    member_text(request->body, "name", &wish.name, err) < 0 ||
	    member_of_type(request->body, "scope", JSON_OBJECT, &scope, err) < 0 ||
	    (scope && members_known(scope, STRINGS("project", "user", "sandbox_id"), err) < 0) ||
	    read_scope(scope, &wish.scope, err) < 0 ||
	    member_text(scope, "sandbox_id", &wish.sandbox_id, err) < 0 ||
	    secrets_create(request->services->secrets, &request->caller, &request->idempotency,
			   &wish, &secret, err) < 0)
		return -1;
	return reply_json(request, 201, secret_view(&secret));
}

int rotate_secret(struct request *request, struct error *err)
{
	struct secret_request wish = { 0 };
	scoped(stored_secret) secret = { 0 };
	if (read_secret(request, STRINGS("value", "hosts", "rate_limit"), &wish, err) < 0 ||
	    secrets_rotate(request->services->secrets, &request->caller, request->params[0], &wish,
			   &secret, err) < 0)
		return -1;
	return reply_json(request, 200, secret_view(&secret));
}

int revoke_secret(struct request *request, struct error *err)
{
	if (secrets_revoke(request->services->secrets, &request->caller, request->params[0],
			   (enum revocation)request->argument, err) < 0)
		return -1;
	return reply_no_content(request);
}

int get_secret(struct request *request, struct error *err)
{
	scoped(stored_secret) secret = { 0 };
	if (secrets_get(request->services->secrets, &request->caller, request->params[0], &secret,
			err) < 0)
		return -1;
	return reply_json(request, 200, secret_view(&secret));
}

int list_secrets(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(buffer) name = { 0 };
	scoped(records) found = { 0 };
	if (request_read_page(request, "secrets", request->caller.org_id, &pager, err) < 0 ||
	    query_get(request->query, "name", &name, err) < 0 ||
	    secrets_list(request->services->secrets, &request->caller, buffer_text(&name),
			 &pager.page, &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, secret_view);
}

int refuse_reference(struct request *request, struct error *err)
{
	return error_field(err, "provider",
			   "this server keeps secrets itself: POST /v1/secrets, and use the id as "
			   "credential_reference_id");
}
