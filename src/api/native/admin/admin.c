/* Routes for organisations and API keys. */
#include "api/native/paging.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "control/accounts/accounts.h"
#include "control/common/limits.h"

/* SPACE calls its E2B compatibility wrapper "ecw". */
static const struct {
	const char *name;
	int bit;
} surfaces[] = { { "native", SURFACE_NATIVE }, { "ecw", SURFACE_E2B } };

// clang-format off
static const struct schema org_schema = { TYPE_VIEW, "Organisation",
	"An account on the server, which owns sandboxes, secrets and API keys.", FIELDS(
	{ "id", MATCHING(ID_PATTERN("org_")), "The organisation's id." },
	{ "name", STRING, "Its name, for people." },
	{ "slug", STRING, "Its short name, which paths take in place of the id." },
	{ "created_at", TIME, "When it was created." },
) };

static const struct schema surfaces_schema = { TYPE_ARRAY, "Surfaces",
	"The APIs that a key opens: `native` is this one, and `ecw` is E2B's.",
	.items = CHOICE("native", "ecw"), LIMITS(1, NO_MAX) };

static const struct schema key_schema = { TYPE_VIEW, "ApiKey", "An API key, without its secret.",
	FIELDS(
	{ "id", MATCHING(ID_PATTERN("key_")), "The key's id." },
	{ "org_id", STRING, "The organisation that it belongs to." },
	{ "name", STRING, "Its name, for people." },
	{ "admin", BOOLEAN, "Whether it opens the routes under /admin." },
	{ "project", STRING, "The project that it is confined to, if any.", NULLABLE },
	{ "user", STRING, "The user that it is confined to, if any.", NULLABLE },
	{ "created_by", ALWAYS_NULL, "Present for SPACE's clients." },
	{ "created_by_email", ALWAYS_NULL, "Present for SPACE's clients." },
	{ "allowed_surfaces", &surfaces_schema, "The APIs that it opens." },
	{ "last_used_at", TIME, "About when it was last used.", NULLABLE },
	{ "revoked_at", TIME, "When it was revoked, if it was.", NULLABLE },
	{ "created_at", TIME, "When it was created." },
	{ "updated_at", TIME, "When it was created or revoked." },
) };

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

struct org_body {
	const char *name, *slug;
};

// clang-format off
static const struct schema create_org_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "name", &org_name_schema, "A name for people.", REQUIRED, INTO(org_body, name) },
	{ "slug", &org_slug_schema,
	  "A unique short name, which paths take in place of the id.", REQUIRED,
	  INTO(org_body, slug) },
) };
// clang-format on

static int create_org(struct request *request, struct error *err)
{
	struct org_body body = { 0 };
	struct organisation org = { 0 };
	if (request_read_body(request, &body, err) < 0 ||
	    accounts_create_org(request->services->accounts, body.name, body.slug, &org, err) < 0)
		return -1;
	return reply_json(request, 201, org_view(&org));
}

static int list_orgs(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(records) found = { 0 };
	if (request_read_page(request, "orgs", "", &pager, err) < 0 ||
	    accounts_list_orgs(request->services->accounts, &pager.page, &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, org_view);
}

struct key_body {
	struct key_request key;
	json_t *surfaces;
};

// clang-format off
static const struct schema create_key_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "name", LENGTH(1, 128),
	  "A name for people.", REQUIRED | CHECK_SHAPE_ONLY, INTO(key_body, key.name) },
	{ "admin", BOOLEAN,
	  "Whether the key opens the routes under /admin. Such a key has no project or user.",
	  INTO(key_body, key.admin) },
	{ "allowed_surfaces", &surfaces_schema,
	  "The APIs that the key opens. By default it opens both.", INTO(key_body, surfaces) },
	{ "project", &scope_name_schema,
	  "Confines the key to this project.", INTO(key_body, key.scope.project) },
	{ "user", &scope_name_schema,
	  "Confines the key to this user.", INTO(key_body, key.scope.user) },
) };

static const struct schema new_key_schema = { TYPE_VIEW, FIELDS(
	{ "api_key", &key_schema, "The new key." },
	{ "secret", MATCHING("^e2b_[0-9a-f]{64}$"),
	  "The bearer token, which no later reply shows." },
) };
// clang-format on

static int surface_bits(const json_t *names)
{
	int bits = 0;
	for (size_t i = 0; i < json_array_size(names); i++)
		FOREACH(surface, surfaces)
			if (text_equal(json_string_value(json_array_get(names, i)), surface->name))
				bits |= surface->bit;
	return bits;
}

static int create_key(struct request *request, struct error *err)
{
	struct key_body body = { .key.org = request->params[0] };
	if (request_read_body(request, &body, err) < 0)
		return -1;
	body.key.surfaces = body.surfaces ? surface_bits(body.surfaces) : ALL_SURFACES;
	struct api_key key;
	struct secret secret;
	if (accounts_create_key(request->services->accounts, &body.key, &key, &secret, err) < 0)
		return -1;
	return reply_json(request, 201,
			  json_pack("{so ss}", "api_key", key_view(&key), "secret", secret.text));
}

static int list_keys(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(records) found = { 0 };
	if (request_read_page(request, "keys", request->params[0], &pager, err) < 0 ||
	    accounts_list_keys(request->services->accounts, request->params[0], &pager.page, &found,
			       err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, key_view);
}

static int revoke_key(struct request *request, struct error *err)
{
	if (accounts_revoke_key(request->services->accounts, request->params[0], request->params[1],
				err) < 0)
		return -1;
	return reply_no_content(request);
}

// clang-format off
static const struct route routes[] = {
	{ "POST", ADMIN "/v1/orgs", ADMIN_KEY, create_org,
	  DOC("createOrganisation", "Create an organisation"),
	  BODY(&create_org_schema), REPLY(201, "The organisation.", &org_schema) },
	{ "GET", ADMIN "/v1/orgs", ADMIN_KEY, list_orgs,
	  DOC("listOrganisations", "List organisations"), REPLY_PAGE(&org_schema) },
	{ "POST", ADMIN "/v1/orgs/{}/api-keys", ADMIN_KEY, create_key,
	  DOC("createApiKey", "Create an API key"),
	  BODY(&create_key_schema), REPLY(201, "The key and its secret.", &new_key_schema) },
	{ "GET", ADMIN "/v1/orgs/{}/api-keys", ADMIN_KEY, list_keys,
	  DOC("listApiKeys", "List an organisation's API keys"), REPLY_PAGE(&key_schema) },
	{ "DELETE", ADMIN "/v1/orgs/{}/api-keys/{key_}", ADMIN_KEY, revoke_key,
	  DOC("revokeApiKey", "Revoke an API key"), REPLY(204, "The key is revoked.") },
};
// clang-format on

const struct route_table admin_routes = { "Organisations and API keys", routes, COUNT(routes) };
