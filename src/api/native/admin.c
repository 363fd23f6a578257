/* Routes for organisations and API keys. */
#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "control/accounts/accounts.h"

/* SPACE calls its E2B compatibility wrapper "ecw". */
static const struct {
	const char *name;
	int bit;
} surfaces[] = { { "native", SURFACE_NATIVE }, { "ecw", SURFACE_E2B } };

// clang-format off
static json_t *org_view(const void *row)
{
	const struct organisation *org = row;
	return json_pack("{ss ss ss so}",
		"id", org->id,
		"name", org->name,
		"slug", org->slug,
		"created_at", json_time_or_null(org->created_at));
}

static json_t *key_view(const void *row)
{
	const struct api_key *key = row;
	json_t *allowed = json_array();
	FOREACH(surface, surfaces)
		if (key->surfaces & surface->bit)
			json_array_append_new(allowed, json_string(surface->name));
	return json_pack("{ss ss ss sb so so sn sn so so so so so}",
		"id", key->id,
		"org_id", key->org_id,
		"name", key->name,
		"admin", key->admin != 0,
		"project", json_text_or_null(key->scope.project),
		"user", json_text_or_null(key->scope.user),
		"created_by", "created_by_email",
		"allowed_surfaces", allowed,
		"last_used_at", json_time_or_null(key->last_used_at),
		"revoked_at", json_time_or_null(key->revoked_at),
		"created_at", json_time_or_null(key->created_at),
		"updated_at", json_time_or_null(greater(key->created_at, key->revoked_at)));
}
// clang-format on

int create_org(struct request *request, struct error *err)
{
	const char *name = "", *slug = "";
	struct organisation org = { 0 };
	if (request_read_strict_json(request, STRINGS("name", "slug"), err) < 0 ||
	    member_required(request->body, "name", err) < 0 ||
	    member_required(request->body, "slug", err) < 0 ||
	    member_text(request->body, "name", &name, err) < 0 ||
	    member_text(request->body, "slug", &slug, err) < 0 ||
	    accounts_create_org(request->services->accounts, name, slug, &org, err) < 0)
		return -1;
	return reply_json(request, 201, org_view(&org));
}

int list_orgs(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(records) found = { 0 };
	if (request_read_page(request, "orgs", "", &pager, err) < 0 ||
	    accounts_list_orgs(request->services->accounts, &pager.page, &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, org_view);
}

static int read_surfaces(const json_t *body, int *bits, struct error *err)
{
	json_t *names = NULL;
	if (member_of_type(body, "allowed_surfaces", JSON_ARRAY, &names, err) < 0)
		return -1;
	*bits = names ? 0 : ALL_SURFACES;
	for (size_t i = 0; i < json_array_size(names); i++) {
		int bit = 0;
		FOREACH(surface, surfaces)
			if (text_equal(json_string_value(json_array_get(names, i)), surface->name))
				bit = surface->bit;
		if (!bit)
			return error_set(err, ERR_WRONG_SHAPE,
					 "allowed_surfaces may hold native and ecw");
		*bits |= bit;
	}
	return 0;
}

int create_key(struct request *request, struct error *err)
{
	struct key_request wish = { .org = request->params[0] };
	struct api_key key;
	struct secret secret;
	if (request_read_strict_json(
		    request, STRINGS("name", "allowed_surfaces", "admin", "project", "user"), err) <
		    0 ||
	    member_required(request->body, "name", err) < 0 ||
	    read_scope(request->body, &wish.scope, err) < 0 ||
	    member_text(request->body, "name", &wish.name, err) < 0 ||
	    member_bool(request->body, "admin", &wish.admin, err) < 0 ||
	    read_surfaces(request->body, &wish.surfaces, err) < 0 ||
	    accounts_create_key(request->services->accounts, &wish, &key, &secret, err) < 0)
		return -1;
	return reply_json(request, 201,
			  json_pack("{so ss}", "api_key", key_view(&key), "secret", secret.text));
}

int list_keys(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(records) found = { 0 };
	if (request_read_page(request, "keys", request->params[0], &pager, err) < 0 ||
	    accounts_list_keys(request->services->accounts, request->params[0], &pager.page, &found,
			       err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, key_view);
}

int revoke_key(struct request *request, struct error *err)
{
	if (accounts_revoke_key(request->services->accounts, request->params[0], request->params[1],
				err) < 0)
		return -1;
	return reply_no_content(request);
}
