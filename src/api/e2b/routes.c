/* E2B's management routes, and who may call them. */
#include "api/e2b/handlers.h"
#include "api/relay/relay.h"
#include "control/accounts/accounts.h"
#include "http/url.h"
#include "store/tables/builds.h"

static int describe_server(struct e2b_call *call, struct error *err)
{
	struct path domain;
	return e2b_reply(call, 200,
			 json_pack("{ss ss?}", "domain", e2b_domain(call, &domain), "certificate",
				   call->services->own_certificate));
}

static int refuse_volumes(struct e2b_call *call, struct error *err)
{
	return e2b_reply_status(call, 501, "Airlock does not support volumes");
}

#define PAGE "limit, nextToken"

// clang-format off
static const struct route {
	const char *method, *pattern; /* * is any method, or any one segment; + is all the rest */
	e2b_handler *handle;
	bool needs_no_key;
	enum venue { ANYWHERE, AT_SANDBOX, AT_BUILDER, AT_BUILD, AT_NAMED_NODE } venue; /* in a cluster */
	const char *query; /* the parameters that E2B gives it */
} routes[] = {
	{ "POST",   "/sandboxes",                     e2b_create },
	{ "POST",   "/v2/sandboxes",                  e2b_create },
	{ "GET",    "/v2/sandboxes",                  e2b_list, .query = PAGE ", state, metadata, template, order, startedAfter" },
	{ "GET",    "/sandboxes/*",                   e2b_get },
	{ "DELETE", "/sandboxes/*",                   e2b_kill },
	{ "POST",   "/sandboxes/*/connect",           e2b_connect },
	{ "POST",   "/v2/sandboxes/*/connect",        e2b_connect },
	{ "POST",   "/sandboxes/*/timeout",           e2b_set_timeout },
	{ "PUT",    "/sandboxes/*/paused-retention",  e2b_set_retention },
	{ "POST",   "/sandboxes/*/pause",             e2b_pause, .venue = AT_SANDBOX },
	{ "POST",   "/sandboxes/*/fork",              e2b_fork, .venue = AT_SANDBOX },
	{ "PUT",    "/sandboxes/*/network",           e2b_set_network },
	{ "GET",    "/sandboxes/*/metrics",           e2b_metrics, .venue = AT_SANDBOX, .query = "start, end" },
	{ "POST",   "/sandboxes/*/snapshots",         e2b_take_snapshot },
	{ "GET",    "/snapshots",                     e2b_list_snapshots, .query = PAGE ", sandboxID, name" },

	{ "POST",   "/secrets",                       e2b_create_secret },
	{ "GET",    "/secrets",                       e2b_list_secrets, .query = PAGE },
	{ "GET",    "/secrets/*",                     e2b_get_secret, .query = "includePlaceholder" },
	{ "POST",   "/secrets/*",                     e2b_update_secret },
	{ "DELETE", "/secrets/*",                     e2b_delete_secret },

	{ "POST",   "/v3/templates",                  e2b_draft_build, .venue = AT_BUILDER },
	{ "GET",    "/templates/*/files/*",           e2b_offer_upload, .venue = AT_BUILDER },
	{ "PUT",    "/templates/uploads/*",           e2b_take_upload, .needs_no_key = true, .venue = AT_NAMED_NODE, .query = "node" },
	{ "POST",   "/v2/templates/*/builds/*",       e2b_start_build, .venue = AT_BUILDER },
	{ "GET",    "/templates/*/builds/*/status",   e2b_build_status, .venue = AT_BUILD, .query = "logsOffset, limit, level" },
	{ "GET",    "/templates/aliases/*",           e2b_check_alias },
	{ "POST",   "/templates/tags",                e2b_add_tags },
	{ "DELETE", "/templates/tags",                e2b_remove_tags },
	{ "GET",    "/templates/*/tags",              e2b_list_tags },
	{ "GET",    "/templates/*/builds",            e2b_list_builds, .query = PAGE ", statuses, tags" },
	{ "GET",    "/v2/templates",                  e2b_list_templates, .query = PAGE ", teamID" },
	{ "GET",    "/v2/templates/*",                e2b_get_template, .query = PAGE },
	{ "DELETE", "/templates/+",                   e2b_delete_template },

	{ "*",      "/volumes",                       refuse_volumes, .needs_no_key = true, .query = "*" },
	{ "*",      "/volumes/+",                     refuse_volumes, .needs_no_key = true, .query = "*" },
	{ "*",      "/volumecontent/+",               refuse_volumes, .needs_no_key = true, .query = "*" },
	{ "GET",    "/e2b-env",                       describe_server },
};
// clang-format on

static bool matches(const char *pattern, const char *path, struct e2b_call *call)
{
	for (struct buffer *param = call->params; *pattern; pattern++) {
		if (!strchr("*+", *pattern)) {
			if (*pattern != *path++)
				return false;
			continue;
		}
		size_t length = strcspn(path, *pattern == '*' ? "/" : "");
		buffer_drop(param, SIZE_MAX);
		if (!length || !url_decode(bytes_of(path, length), param++))
			return false;
		path += length;
	}
	return !*path;
}

bool management_has_path(const char *path)
{
	char first[16];
	return *path == '/' && text_print(first, "%.*s", (int)strcspn(path + 1, "/"), path + 1) &&
	       text_among(first, STRINGS("sandboxes", "snapshots", "secrets", "templates",
					 "default-templates", "volumes", "volumecontent", "v2",
					 "v3", "e2b-env"));
}

static int authenticate(struct e2b_call *call, struct error *err)
{
	const char *key = h1_get(call->head, "X-API-Key");
	key = key ? key : api_bearer(call->head, "Authorization");
	if (!key)
		return error_set(err, ERR_UNAUTHORIZED, "send the API key in the header X-API-Key");
	return accounts_authenticate(call->services->accounts, key, SURFACE_E2B, &call->caller,
				     err);
}

static int relay_to_venue(struct e2b_call *call, enum venue venue, struct error *err)
{
	struct id id;
	scoped(buffer) node = { 0 };
	if (venue == AT_SANDBOX && e2b_parse_id(e2b_param(call, 0), "sbx_", &id))
		return call->services->relay->ops->to_sandbox(call->services->relay, call->http,
							      id.text, err);
	if (venue == AT_BUILDER || venue == AT_BUILD) {
		text_print(id.text, BUILD_PREFIX "%s", venue == AT_BUILD ? e2b_param(call, 1) : "");
		return call->services->relay->ops->to_builder(
			call->services->relay, call->http, call->caller.org_id,
			id_valid(id.text, BUILD_PREFIX) ? id.text : NULL, err);
	}
	if (venue == AT_NAMED_NODE && query_get(call->query, "node", &node, err) > 0 &&
	    id_valid(buffer_text(&node), "node_"))
		return call->services->relay->ops->to_node(call->services->relay, call->http,
							   buffer_text(&node), err);
	return 0;
}

static int manage(struct e2b_call *call, const char *path, struct error *err)
{
	FOREACH(route, routes) {
		if (!text_among(route->method, STRINGS(call->head->method, "*")) ||
		    !matches(route->pattern, path, call))
			continue;
		http_call_record(call->http)->route = route->pattern;
		if (!route->needs_no_key && authenticate(call, err) < 0)
			return -1;
		if (query_check_names(call->query, route->query, err) < 0)
			return -1;
		int relayed = relay_to_venue(call, route->venue, err);
		if (relayed)
			return relayed;
		return route->handle(call, err);
	}
	return e2b_refuse_route(call, path);
}

void management_serve(struct e2b_call *call, const char *path)
{
	struct error err;
	if (manage(call, path, &err) < 0)
		e2b_reply_error(call, &err);
}
