/* Routes for secrets. One that is made here goes to whichever host a rule names. */
#include "control/egress/secrets.h"

#include "api/e2b/handlers.h"
#include "api/e2b/network.h"
#include "api/e2b/paging.h"
#include "api/e2b/views.h"
#include "base/alloc.h"

#define ID_PREFIX "sec_"

static json_t *secret_view(const struct stored_secret *secret)
{
	// clang-format off
	return json_pack("{so ss so sb sI so so so}",
		"secretID", json_sprintf(ID_PREFIX "%s", id_digits(secret->id).text),
		"name", secret->name,
		"placeholder", json_sprintf(SECRET_MARK "%s}", secret->name),
		"randomizedPlaceholder", false,
		"currentVersion", (json_int_t)secret->version,
		"metadata", e2b_metadata_view(secret->metadata),
		"createdAt", json_time_or_null(secret->created_at),
		"updatedAt", json_time_or_null(secret->updated_at));
	// clang-format on
}

int e2b_find_secret(struct e2b_call *call, const char *id_or_name, struct stored_secret *secret,
		    struct error *err)
{
	const char *digits = text_after(id_or_name, ID_PREFIX);
	struct id id;
	if (digits && id_of_digits("", bytes_of_text(digits), &id))
		return secrets_get(call->services->secrets, &call->caller, id.text, secret, err);

	struct secrets *secrets = call->services->secrets;
	auto_free char *lower = xstrdup(id_or_name);
	text_make_lower(lower);
	if (secrets_resolve(secrets, &call->caller, lower, secret, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	return secrets_resolve(secrets, &call->caller, id_or_name, secret, err);
}

static int read_request(struct e2b_call *call, const char *const *known,
			struct secret_request *request, struct error *err)
{
	if (e2b_read_body(call, known, err) < 0 || member_required(call->body, "value", err) < 0 ||
	    member_text(call->body, "value", &request->value, err) < 0)
		return -1;
	return member_of_type(call->body, "metadata", JSON_OBJECT, &request->metadata, err);
}

int e2b_create_secret(struct e2b_call *call, struct error *err)
{
	struct secret_request request = { .name = "", .is_for_any_host = true };
	scoped(stored_secret) secret = { 0 };
	if (read_request(call, STRINGS("name", "value", "metadata"), &request, err) < 0 ||
	    member_text(call->body, "name", &request.name, err) < 0)
		return -1;
	auto_free char *name = xstrdup(request.name);
	text_make_lower(name);
	request.name = name;
	if (text_after(name, ID_PREFIX))
		return error_set(err, ERR_INVALID, "a secret's name may not begin with " ID_PREFIX);
	if (secrets_create(call->services->secrets, &call->caller, &(struct idempotency){ 0 },
			   &request, &secret, err) < 0)
		return -1;
	return e2b_reply(call, 201, secret_view(&secret));
}

int e2b_get_secret(struct e2b_call *call, struct error *err)
{
	scoped(stored_secret) secret = { 0 };
	if (e2b_find_secret(call, e2b_param(call, 0), &secret, err) < 0)
		return -1;
	return e2b_reply(call, 200, secret_view(&secret));
}

int e2b_update_secret(struct e2b_call *call, struct error *err)
{
	struct secret_request request = { 0 };
	scoped(stored_secret) old = { 0 }, secret = { 0 };
	if (read_request(call, STRINGS("value", "metadata"), &request, err) < 0 ||
	    e2b_find_secret(call, e2b_param(call, 0), &old, err) < 0 ||
	    secrets_rotate(call->services->secrets, &call->caller, old.id, &request, &secret, err) <
		    0)
		return -1;
	return e2b_reply(call, 200, secret_view(&secret));
}

int e2b_delete_secret(struct e2b_call *call, struct error *err)
{
	scoped(stored_secret) secret = { 0 };
	if (e2b_find_secret(call, e2b_param(call, 0), &secret, err) < 0 ||
	    secrets_revoke(call->services->secrets, &call->caller, secret.id, EVEN_IF_USED, err) <
		    0)
		return -1;
	return e2b_reply(call, 204, NULL);
}

static int fetch(void *context, const struct page *page, struct records *batch, struct error *err)
{
	struct e2b_call *call = context;
	return secrets_list(call->services->secrets, &call->caller, "", page, batch, err);
}

static int show(void *context, const void *record, json_t **view, struct error *err)
{
	const struct stored_secret *secret = record;
	*view = secret->sandbox_id[0] ? NULL : secret_view(secret);
	return 0;
}

int e2b_list_secrets(struct e2b_call *call, struct error *err)
{
	return e2b_reply_page(call, "", NEWEST_FIRST, &(struct listing){ fetch, show, call }, err);
}
