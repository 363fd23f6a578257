/* Routes for secrets. No reply holds a value. */
#include "control/egress/secrets.h"

#include "api/native/paging.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "control/common/limits.h"
#include "control/egress/mint/settings.h"
#include "control/egress/references.h"
#include "policy/credentials.h"

// clang-format off
static const struct schema rate_limit_schema = { TYPE_STRICT_OBJECT, "RateLimit",
	"How often the gateway may put a secret into a request.", FIELDS(
	{ "requests", &rate_requests_schema,
	  "The most requests in one period.", NEEDED,
	  INTO(secret_request, rate_requests) },
	{ "per_seconds", &rate_seconds_schema,
	  "The period, in seconds.", .preset = "60", INTO(secret_request, rate_seconds) },
) };

static const struct schema settings_schema = { TYPE_ONE_OF, .is_write_only = true,
	VARIANTS(&oauth2_settings_schema, &github_app_settings_schema, &aws_settings_schema,) };

static const struct schema secret_schema = { TYPE_VIEW, "Secret",
	"A stored secret, without its value.", FIELDS(
	{ "id", UUID, "The secret's id." },
	{ "name", STRING, "The name by which network policies refer to it." },
	{ "kind", CHOICE_AMONG(secret_kind_names), "Whether it is sent as it is, or how it is minted." },
	{ "hosts", ARRAY_OF(STRING), "The hosts that it may be sent to." },
	{ "scope", VIEW(
		{ "project", STRING, "The project, if there is one.", NULLABLE },
		{ "user", STRING, "The user, if there is one.", NULLABLE },
		{ "sandbox_id", STRING, "The single sandbox, if there is one.", NULLABLE },
	  ), "The sandboxes that may use it." },
	{ "rate_limit", &rate_limit_schema, "Its rate limit, if it has one.", NULLABLE },
	{ "version", INTEGER, "A number that rises with each rotation." },
	{ "created_at", TIME, "When it was stored." },
	{ "updated_at", TIME, "When it last changed." },
) };

static json_t *secret_view(const void *row)
{
	const struct stored_secret *secret = row;
	json_t *rate = !secret->rate_requests ? NULL : json_pack("{sI sI}",
		"requests", (json_int_t)secret->rate_requests,
		"per_seconds", (json_int_t)secret->rate_seconds);
	return json_pack("{ss ss ss sO s{so so so} so? sI so so}",
		"id", secret->id,
		"name", secret->name,
		"kind", secret_kind_names[secret->kind],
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

static const struct schema create_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "name", LENGTH(1, SECRET_NAME_SIZE - 1, .charset = "A-Za-z0-9._-"),
	  "The name by which network policies refer to it. It may not be a UUID.", REQUIRED,
	  INTO(secret_request, name) },
	{ "kind", CHOICE("plain", "oauth2", "github-app", "aws"),
	  "A plain secret needs a `value`. The others are minted from their `settings`.",
	  .preset = "plain" },
	{ "value", &secret_value_schema,
	  "The value, with no control character and no blank at either end.",
	  INTO(secret_request, value) },
	{ "settings", &settings_schema, "What its kind needs for minting. No reply holds them.",
	  INTO(secret_request, settings) },
	{ "hosts", &secret_hosts_schema,
	  "The hosts that it may be sent to, such as `api.example.com` or `*.example.com`.",
	  NEEDED,
	  INTO(secret_request, hosts) },
	{ "rate_limit", &rate_limit_schema, "Limits how often it is used.", NULLABLE },
	{ "scope", STRICT_OBJECT(
		{ "project", &scope_name_schema,
		  "Only sandboxes of this project.", INTO(secret_request, scope.project) },
		{ "user", &scope_name_schema,
		  "Only sandboxes of this user.", INTO(secret_request, scope.user) },
		{ "sandbox_id", &sandbox_id_schema,
		  "Only this sandbox.", INTO(secret_request, sandbox_id) },
	  ), "The sandboxes that may use it. By default it has the key's scope." },
) };

static const struct schema rotate_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "value", &secret_value_schema, "The new value of a plain secret.",
	  INTO(secret_request, value) },
	{ "settings", &settings_schema, "All the new settings of any other.",
	  INTO(secret_request, settings) },
	{ "hosts", &secret_hosts_schema,
	  "Replaces the hosts that it may be sent to.", INTO(secret_request, hosts) },
	{ "rate_limit", &rate_limit_schema, "Replaces the rate limit. Null removes it.", NULLABLE },
) };

static const struct schema reference_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "provider", LIMITED_TO("aws_secrets_manager"), "Where the secret is kept.", REQUIRED },
	{ "secret_arn", LENGTH(1, 2048), "Its full ARN.", REQUIRED,
	  INTO(reference_request, secret_arn) },
	{ "request_id", LENGTH(1, 1024), "Makes a retry safe: it gets the first request's reference.",
	  REQUIRED, INTO(reference_request, request_id) },
) };
// clang-format on

static enum secret_kind kind_named(const char *name)
{
	for (size_t i = 0; secret_kind_names[i]; i++)
		if (text_equal(secret_kind_names[i], name))
			return (enum secret_kind)i;
	return SECRET_PLAIN;
}

static int read_secret(struct request *request, struct secret_request *wanted, struct error *err)
{
	if (request_read_body(request, wanted, err) < 0)
		return -1;
	wanted->kind = kind_named(json_get_text(request->body, "kind"));
	/* Here null is not the same as absent: it removes the limit. */
	wanted->sets_rate = json_object_get(request->body, "rate_limit") != NULL;
	return 0;
}

static int create_secret(struct request *request, struct error *err)
{
	struct secret_request wanted = { 0 };
	scoped(stored_secret) secret = { 0 };
	if (read_secret(request, &wanted, err) < 0 ||
	    secrets_create(request->services->secrets, &request->caller, &request->idempotency,
			   &wanted, &secret, err) < 0)
		return -1;
	return reply_json(request, 201, secret_view(&secret));
}

static int rotate_secret(struct request *request, struct error *err)
{
	struct secret_request wanted = { 0 };
	scoped(stored_secret) secret = { 0 };
	if (read_secret(request, &wanted, err) < 0 ||
	    secrets_rotate(request->services->secrets, &request->caller, request->params[0],
			   &wanted, &secret, err) < 0)
		return -1;
	return reply_json(request, 200, secret_view(&secret));
}

static int revoke_secret(struct request *request, struct error *err)
{
	if (secrets_revoke(request->services->secrets, &request->caller, request->params[0],
			   (enum revocation)request->route->argument, err) < 0)
		return -1;
	return reply_no_content(request);
}

static int get_secret(struct request *request, struct error *err)
{
	scoped(stored_secret) secret = { 0 };
	if (secrets_get(request->services->secrets, &request->caller, request->params[0], &secret,
			err) < 0)
		return -1;
	return reply_json(request, 200, secret_view(&secret));
}

struct list_query {
	const char *name;
};

// clang-format off
static const struct schema list_schema = { TYPE_OBJECT, FIELDS(
	{ "name", STRING, "Lists only secrets with this name.", INTO(list_query, name) },
) };
// clang-format on

static int list_secrets(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	struct list_query query = { .name = "" };
	scoped(records) found = { 0 };
	if (request_read_page(request, "secrets", request->caller.org_id, &pager, err) < 0 ||
	    request_read_query(request, &query, err) < 0 ||
	    secrets_list(request->services->secrets, &request->caller, query.name, &pager.page,
			 &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, secret_view);
}

static int create_reference(struct request *request, struct error *err)
{
	struct reference_request wanted = { 0 };
	if (request_read_body(request, &wanted, err) < 0)
		return -1;
	scoped(stored_secret) secret = { 0 };
	if (references_create(request->services->secrets, &request->caller, &wanted, &secret, err) <
	    0)
		return -1;
	return reply_json(request, 201, json_pack("{ss}", "credential_reference_id", secret.id));
}

// clang-format off
static const struct route routes[] = {
	{ "POST", "/v1/secrets", KEY, create_secret,
	  DOC("createSecret", "Store a secret"), HEADERS(IDEMPOTENCY_KEY),
	  BODY(&create_schema), REPLY(201, "The secret.", &secret_schema) },
	{ "GET", "/v1/secrets", KEY, list_secrets,
	  DOC("listSecrets", "List secrets"), .query = &list_schema, REPLY_PAGE(&secret_schema) },
	{ "GET", "/v1/secrets/{}", KEY, get_secret,
	  DOC("getSecret", "Get everything about a secret but its value"),
	  REPLY(200, "The secret.", &secret_schema) },
	{ "POST", "/v1/secrets/{}:rotate", KEY, rotate_secret,
	  DOC("rotateSecret", "Give a secret a new value"),
	  BODY(&rotate_schema), REPLY(200, "The secret.", &secret_schema) },
	{ "DELETE", "/v1/secrets/{}", KEY, revoke_secret, EVEN_IF_USED,
	  DOC("revokeSecret", "Revoke a secret"), REPLY(204, "The secret is revoked.") },
	{ "POST", "/v1/credential-references", KEY, create_reference,
	  DOC("createCredentialReference", "Refer to a secret in AWS Secrets Manager"),
	  .details = "It stores a pointer and fetches nothing. The server needs `--aws-credentials`.",
	  BODY(&reference_schema), REPLY(201, "The reference.", VIEW(
		{ "credential_reference_id", UUID, "Its id, which is also its id as a secret." },
	  )) },
	{ "DELETE", "/v1/credential-references/{}", KEY, revoke_secret, ONLY_IF_UNUSED,
	  DOC("deleteCredentialReference", "Revoke a secret, unless a policy names its id"),
	  REPLY(204, "The secret is revoked.") },
};
// clang-format on

const struct route_table secret_routes = { "Secrets and the audit log", routes, COUNT(routes) };
