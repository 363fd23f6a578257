/* E2B's management routes, and who may call them. */
#include "api/e2b/handlers.h"
#include "api/e2b/names.h"
#include "api/relay/relay.h"
#include "control/accounts/accounts.h"
#include "control/volumes/tokens.h"
#include "http/url.h"

static int describe_server(struct e2b_call *call, struct error *err)
{
	struct path domain;
	return e2b_reply(call, 200,
			 json_pack("{ss ss?}", "domain", e2b_domain(call, &domain), "certificate",
				   call->services->own_certificate));
}

/* For a route that a later row would take for another. */
static int refuse_route(struct e2b_call *call, struct error *err)
{
	return e2b_refuse_route(call, call->router.path);
}

/* Which server of a cluster answers. */
enum served_at {
	ANYWHERE,
	AT_SANDBOX,
	AT_BUILDER,
	AT_BUILD,
	AT_NAMED_NODE,
	AT_VOLUME,
	AT_NEW_VOLUME
};

#define PAGE "limit, nextToken"
#define NEW_FILE "path, uid, gid, mode, force"

// clang-format off
static const struct route {
	const char *method, *pattern; /* as api/router.h has them */
	e2b_handler *handle;
	bool needs_no_key, takes_room;
	enum served_at at;
	const char *query; /* the parameters that E2B gives it */
} routes[] = {
	{ "POST",   "/sandboxes",                      e2b_create, .takes_room = true },
	{ "POST",   "/v2/sandboxes",                   e2b_create, .takes_room = true },
	{ "GET",    "/sandboxes",                      e2b_list_running, .query = "metadata" },
	{ "GET",    "/sandboxes/metrics",              refuse_route, .query = "*" },
	{ "GET",    "/v2/sandboxes",                   e2b_list, .query = PAGE ", state, metadata, template, order, startedAfter" },
	{ "GET",    "/sandboxes/{*}",                  e2b_get },
	{ "DELETE", "/sandboxes/{*}",                  e2b_kill },
	{ "POST",   "/sandboxes/{*}/connect",          e2b_connect, .takes_room = true },
	{ "POST",   "/v2/sandboxes/{*}/connect",       e2b_connect, .takes_room = true },
	{ "POST",   "/sandboxes/{*}/resume",           e2b_resume, .takes_room = true },
	{ "POST",   "/sandboxes/{*}/refreshes",        e2b_refresh },
	{ "POST",   "/sandboxes/{*}/timeout",          e2b_set_timeout },
	{ "PUT",    "/sandboxes/{*}/paused-retention", e2b_set_retention },
	{ "POST",   "/sandboxes/{*}/pause",            e2b_pause, .at = AT_SANDBOX },
	{ "POST",   "/sandboxes/{*}/fork",             e2b_fork, .takes_room = true, .at = AT_SANDBOX },
	{ "PUT",    "/sandboxes/{*}/network",          e2b_set_network },
	{ "GET",    "/sandboxes/{*}/metrics",          e2b_metrics, .at = AT_SANDBOX, .query = "start, end" },
	{ "GET",    "/sandboxes/{*}/logs",             e2b_log_lines, .query = "start, limit" },
	{ "GET",    "/v2/sandboxes/{*}/logs",          e2b_log_entries, .query = "cursor, limit, direction, level, search" },
	{ "POST",   "/sandboxes/{*}/snapshots",        e2b_take_snapshot },
	{ "GET",    "/snapshots",                      e2b_list_snapshots, .query = PAGE ", sandboxID, name" },

	{ "POST",   "/secrets",                        e2b_create_secret },
	{ "GET",    "/secrets",                        e2b_list_secrets, .query = PAGE },
	{ "GET",    "/secrets/{*}",                    e2b_get_secret, .query = "includePlaceholder" },
	{ "POST",   "/secrets/{*}",                    e2b_update_secret },
	{ "DELETE", "/secrets/{*}",                    e2b_delete_secret },

	{ "POST",   "/v3/templates",                   e2b_draft_build, .at = AT_BUILDER },
	{ "GET",    "/templates/{*}/files/{*}",        e2b_offer_upload, .at = AT_BUILDER },
	{ "PUT",    "/templates/uploads/{*}",          e2b_take_upload, .needs_no_key = true, .at = AT_NAMED_NODE, .query = "node" },
	{ "POST",   "/v2/templates/{*}/builds/{*}",    e2b_start_build, .at = AT_BUILDER },
	{ "GET",    "/templates/{*}/builds/{*}/status", e2b_build_status, .at = AT_BUILD, .query = "logsOffset, limit, level" },
	{ "GET",    "/templates/aliases/{*}",          e2b_check_alias },
	{ "POST",   "/templates/tags",                 e2b_add_tags },
	{ "DELETE", "/templates/tags",                 e2b_remove_tags },
	{ "GET",    "/templates/{*}/tags",             e2b_list_tags },
	{ "GET",    "/templates/{*}/builds",           e2b_list_builds, .query = PAGE ", statuses, tags" },
	{ "GET",    "/v2/templates",                   e2b_list_templates, .query = PAGE ", teamID" },
	{ "GET",    "/v2/templates/{*}",               e2b_get_template, .query = PAGE },
	{ "GET",    "/templates",                      e2b_list_all_templates, .query = "teamID" },
	{ "GET",    "/default-templates",              e2b_list_shared_templates },
	{ "GET",    "/templates/{*}",                  e2b_get_template_with_builds, .query = PAGE },
	{ "PATCH",  "/templates/{*}",                  e2b_publish_template },
	{ "PATCH",  "/v2/templates/{*}",               e2b_publish_template },
	{ "DELETE", "/templates/{+}",                  e2b_delete_template },

	{ "POST",   "/volumes",                        e2b_create_volume, .at = AT_NEW_VOLUME },
	{ "GET",    "/volumes",                        e2b_list_volumes },
	{ "GET",    "/volumes/{*}",                    e2b_get_volume },
	{ "DELETE", "/volumes/{*}",                    e2b_delete_volume },
	{ "GET",    "/volumecontent/{*}/path",         e2b_stat_in_volume, .at = AT_VOLUME, .query = "path" },
	{ "PATCH",  "/volumecontent/{*}/path",         e2b_change_in_volume, .at = AT_VOLUME, .query = "path" },
	{ "DELETE", "/volumecontent/{*}/path",         e2b_remove_from_volume, .at = AT_VOLUME, .query = "path" },
	{ "GET",    "/volumecontent/{*}/dir",          e2b_list_in_volume, .at = AT_VOLUME, .query = "path, depth" },
	{ "POST",   "/volumecontent/{*}/dir",          e2b_make_dir_in_volume, .at = AT_VOLUME, .query = NEW_FILE },
	{ "GET",    "/volumecontent/{*}/file",         e2b_download_from_volume, .at = AT_VOLUME, .query = "path" },
	{ "PUT",    "/volumecontent/{*}/file",         e2b_upload_to_volume, .at = AT_VOLUME, .query = NEW_FILE },

	{ "GET",    "/e2b-env",                        describe_server },
};
// clang-format on

bool management_has_path(const char *path)
{
	char first[24];
	return *path == '/' && text_print(first, "%.*s", (int)strcspn(path + 1, "/"), path + 1) &&
	       text_among(first,
			  STRINGS("sandboxes", "snapshots", "secrets", "templates",
				  "default-templates", "volumes", "volumecontent", "v2", "v3",
				  "unstable", "teams", "api-keys", "access-tokens", "e2b-env"));
}

static int authenticate_for_volume(struct e2b_call *call, struct error *err)
{
	const struct services *services = call->services;
	return volume_token_authenticate(
		services->volumes->db, services->secrets->master_key, e2b_param(call, 0),
		api_bearer(call->head, "Authorization"), &call->caller, err);
}

static int authenticate(struct e2b_call *call, const struct route *route, struct error *err)
{
	if (route->at == AT_VOLUME)
		return authenticate_for_volume(call, err);
	const char *key = h1_get(call->head, "X-API-Key");
	key = key ? key : api_bearer(call->head, "Authorization");
	if (!key)
		return error_set(err, ERR_UNAUTHORIZED, "send the API key in the header X-API-Key");
	return accounts_authenticate(call->services->accounts, key, SURFACE_E2B, &call->caller,
				     err);
}

/* A request that names nothing valid is served here, and refused by its handler. */
static enum relayed relay_call(struct e2b_call *call, enum served_at at, struct error *err)
{
	struct relay *relay = call->services->relay;
	const char *org_id = call->caller.org_id;
	struct id id;
	scoped(buffer) node = { 0 };
	switch (at) {
	case AT_SANDBOX:
		if (!e2b_parse_id(e2b_param(call, 0), "sbx_", &id))
			return SERVE_HERE;
		return relay->ops->to_sandbox(relay, call->http, id.text, err);
	case AT_BUILDER:
		return relay->ops->to_builder(relay, call->http, org_id, NULL, err);
	case AT_BUILD: {
		bool is_valid = e2b_parse_build_id(e2b_param(call, 1), &id);
		return relay->ops->to_builder(relay, call->http, org_id, is_valid ? id.text : NULL,
					      err);
	}
	case AT_NAMED_NODE:
		if (query_get(call->query, "node", &node, err) <= 0 ||
		    !id_valid(buffer_text(&node), "node_"))
			return SERVE_HERE;
		return relay->ops->to_node(relay, call->http, buffer_text(&node), err);
	case AT_VOLUME:
		return relay_to_volume(call->services, call->http, &call->caller,
				       e2b_param(call, 0), err);
	case AT_NEW_VOLUME:
		return relay->ops->to_volume(relay, call->http, org_id, NULL, err);
	default:
		return SERVE_HERE;
	}
}

/* E2B's clients wait after a 429 for a limit on sandboxes, and soon give up after a 503. */
static void reword_lack_of_room(struct e2b_call *call, struct error *err)
{
	if (err->kind != ERR_CAPACITY)
		return;
	http_add_field(call->http, NODE_IS_FULL_FIELD, "true");
	error_set(err, ERR_RATE_LIMITED, "the server has its " MAXIMUM_CONCURRENT " sandboxes: %s",
		  err->text);
}

static int serve_route(struct e2b_call *call, const struct route *route, struct error *err)
{
	http_call_record(call->http)->route = route->pattern;
	if (!route->needs_no_key && authenticate(call, route, err) < 0)
		return -1;
	if (query_check_names(call->query, route->query, err) < 0)
		return -1;
	enum relayed relayed = relay_call(call, route->at, err);
	if (relayed != SERVE_HERE)
		return relayed == RELAYED ? 0 : -1;
	if (route->handle(call, err) >= 0)
		return 0;
	if (route->takes_room)
		reword_lack_of_room(call, err);
	return -1;
}

static int manage(struct e2b_call *call, const char *path, struct error *err)
{
	call->router = (struct router){ call->head->method, path };
	FOREACH(route, routes)
		if (router_match(&call->router, route->method, route->pattern))
			return serve_route(call, route, err);
	return e2b_refuse_route(call, path);
}

void management_serve(struct e2b_call *call, const char *path)
{
	struct error err;
	if (manage(call, path, &err) < 0)
		e2b_reply_error(call, &err);
}
