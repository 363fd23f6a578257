/* Every route and who may call it; and the way from a request to its handler. */
#include "api/access_log.h"
#include "api/ingress/names.h"
#include "api/native/api.h"
#include "api/native/handlers.h"
#include "api/relay/relay.h"
#include "base/alloc.h"
#include "control/accounts/accounts.h"
#include "control/egress/secrets.h"
#include "http/url.h"
#include "store/tables/operations.h"
#include "store/tables/snapshots.h"

enum access {
	ANYONE,
	KEY,
	ADMIN_KEY,
	METRICS_KEY, /* an admin's, or the token for metrics */
	STREAM_TOKEN,
	LATER_TOKEN, /* or one in its first message */
};

/* Where a cluster serves it. Any API server serves what needs only the database. */
enum venue { ANYWHERE, AT_SANDBOX, AT_SESSION, AT_BUILDER, AT_BUILD };

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that rows are written
struct route {
	const char *method; /* * is any */
	/* {sbx_} is an id with that prefix, {_} one with any; {} is a name, and * a path. */
	const char *pattern;
	enum access access;
	handler *handle;
	long argument;
	enum venue venue;
	const char *query; /* the parameters that it takes */
};

#define SANDBOX "/v1/sandboxes/{sbx_}"
#define PROCESS SANDBOX "/processes/{}"
#define FILES SANDBOX "/files"
#define SESSION "/v1/sessions/{_}"
#define REFERENCES "/v1/credential-references"
#define TEMPLATE "/v1/templates/{}"
#define BUILD "/v1/builds/{bld_}"
#define SHARED "/admin/api" TEMPLATE
#define ORGS "/admin/api/v1/orgs"
#define NODES "/admin/api/v1/nodes"
#define POOLS "/admin/api/v1/warm-pools"
#define PAGE "limit, cursor"

// clang-format off
static const struct route routes[] = {
	{ "GET",    "/healthz",                    ANYONE,       get_health },
	{ "GET",    "/readyz",                     ANYONE,       get_readiness },
	{ "GET",    "/metrics",                    METRICS_KEY,  get_metrics },
	{ "GET",    "/llms.txt",                   ANYONE,       get_guide },
	{ "GET",    "/openapi.json",               ANYONE,       get_openapi },
	{ "GET",    "/openapi-m1.json",            ANYONE,       get_openapi },
	{ "GET",    "/v1/system",                  KEY,          get_system },

	{ "POST",   "/v1/sandboxes",               KEY,          create_sandbox },
	{ "GET",    "/v1/sandboxes",               KEY,          list_sandboxes, .query = PAGE ", state, name, metadata.*" },
	{ "GET",    SANDBOX,                       KEY,          get_sandbox },
	{ "PATCH",  SANDBOX,                       KEY,          update_sandbox },
	{ "GET",    SANDBOX "/network-policy",     KEY,          get_network_policy },
	{ "DELETE", SANDBOX,                       KEY,          change_sandbox, VERB_DELETE },
	{ "POST",   SANDBOX ":pause",              KEY,          change_sandbox, VERB_PAUSE },
	{ "POST",   SANDBOX ":resume",             KEY,          change_sandbox, VERB_RESUME },
	{ "POST",   SANDBOX ":suspend",            KEY,          change_sandbox, VERB_SUSPEND },
	{ "POST",   SANDBOX ":restore",            KEY,          change_sandbox, VERB_RESTORE },
	{ "POST",   SANDBOX ":wake",               KEY,          change_sandbox, VERB_WAKE },
	{ "POST",   SANDBOX ":stop",               KEY,          change_sandbox, VERB_STOP },
	{ "POST",   SANDBOX ":kill",               KEY,          change_sandbox, VERB_KILL },
	{ "POST",   SANDBOX ":start",              KEY,          change_sandbox, VERB_START },
	{ "POST",   SANDBOX ":set_timeout",        KEY,          set_timeout },
	{ "GET",    "/v1/operations/{op_}",        KEY,          get_operation },
	{ "GET",    "/v1/operations/{op_}/events", KEY,          get_operation_events, .query = PAGE },
	{ "GET",    SANDBOX "/lifecycle-events",   KEY,          stream_lifecycle, .query = "follow" },
	{ "GET",    SANDBOX "/stats",              KEY,          get_stats, .venue = AT_SANDBOX },
	{ "GET",    SANDBOX "/logs",               KEY,          get_logs, .venue = AT_SANDBOX, .query = "tail" },
	{ "GET",    SANDBOX "/metrics-stream",     KEY,          stream_metrics, .venue = AT_SANDBOX },

	{ "POST",   SANDBOX ":fork",               KEY,          fork_sandbox, .venue = AT_SANDBOX },
	{ "POST",   SANDBOX ":rollback",           KEY,          roll_back },
	{ "POST",   SANDBOX ":checkpoint",         KEY,          create_snapshot, TIER_CHECKPOINT },
	{ "POST",   SANDBOX ":enable_snapshots",   KEY,          schedule_snapshots, VERB_ENABLE_SNAPSHOTS },
	{ "POST",   SANDBOX ":disable_snapshots",  KEY,          schedule_snapshots, VERB_DISABLE_SNAPSHOTS },
	{ "POST",   SANDBOX "/snapshots",          KEY,          create_snapshot, TIER_MANUAL },
	{ "GET",    SANDBOX "/snapshots",          KEY,          list_snapshots, OF_ONE_SANDBOX, .query = PAGE },
	{ "GET",    SANDBOX "/snapshots/{}",       KEY,          get_snapshot, OF_ONE_SANDBOX },
	{ "DELETE", SANDBOX "/snapshots/{}",       KEY,          delete_snapshot, OF_ONE_SANDBOX },
	{ "GET",    "/v1/snapshots",               KEY,          list_snapshots, OF_ANY_SANDBOX, .query = PAGE },
	{ "GET",    "/v1/snapshots/{}",            KEY,          get_snapshot, OF_ANY_SANDBOX },
	{ "DELETE", "/v1/snapshots/{}",            KEY,          delete_snapshot, OF_ANY_SANDBOX },

	{ "POST",   SANDBOX "/commands",           KEY,          create_command, .venue = AT_SANDBOX },
	{ "GET",    SANDBOX "/processes",          KEY,          list_processes, .venue = AT_SANDBOX, .query = PAGE },
	{ "GET",    PROCESS,                       KEY,          get_process, .venue = AT_SANDBOX },
	{ "POST",   PROCESS ":kill",               KEY,          kill_process, .venue = AT_SANDBOX },
	{ "POST",   PROCESS ":signal",             KEY,          signal_process, .venue = AT_SANDBOX },
	{ "POST",   PROCESS ":input",              KEY,          write_process, .venue = AT_SANDBOX, .query = "offset, close" },
	{ "POST",   PROCESS ":attach",             KEY,          renew_attach, .venue = AT_SANDBOX },
	{ "POST",   SANDBOX "/process-sessions",   KEY,          create_session, SESSION_PROCESS, .venue = AT_SANDBOX },
	{ "POST",   SANDBOX "/terminal-sessions",  KEY,          create_session, SESSION_TERMINAL, .venue = AT_SANDBOX },
	{ "POST",   SANDBOX "/file-watch-sessions", KEY,         create_session, SESSION_FILE_WATCH, .venue = AT_SANDBOX },
	{ "POST",   SANDBOX "/port-sessions",      KEY,          create_session, SESSION_PORT, .venue = AT_SANDBOX },
	{ "POST",   SANDBOX "/protocol-sessions",  KEY,          create_session, SESSION_PROTOCOL, .venue = AT_SANDBOX },
	{ "GET",    SANDBOX "/sessions",           KEY,          list_sessions, .query = PAGE ", kind" },
	{ "GET",    SANDBOX "/sessions/{_}",       KEY,          get_session },
	{ "DELETE", SANDBOX "/sessions/{_}",       KEY,          revoke_session, .venue = AT_SANDBOX },
	{ "GET",    SESSION "/events",             STREAM_TOKEN, stream_events, .venue = AT_SESSION },
	{ "GET",    SESSION "/attach",             LATER_TOKEN,  attach_socket, .venue = AT_SESSION, .query = "half_close, after_seq, wake" },
	{ "*",      SESSION "/proxy",              STREAM_TOKEN, proxy_session, .venue = AT_SESSION },
	{ "*",      SESSION "/proxy/*",            STREAM_TOKEN, proxy_session, .venue = AT_SESSION },

	{ "GET",    SANDBOX "/ports",              KEY,          list_ports },
	{ "POST",   SANDBOX "/ports/{}/open",      KEY,          set_port, PORT_OPEN, .venue = AT_SANDBOX },
	{ "POST",   SANDBOX "/ports/{}/close",     KEY,          set_port, PORT_CLOSED, .venue = AT_SANDBOX },

	{ "POST",   FILES ":stat",                 KEY,          stat_file, .venue = AT_SANDBOX },
	{ "POST",   FILES ":list",                 KEY,          list_files, .venue = AT_SANDBOX },
	{ "POST",   FILES ":read",                 KEY,          read_file, .venue = AT_SANDBOX },
	{ "POST",   FILES ":write",                KEY,          write_file, .venue = AT_SANDBOX },
	{ "POST",   FILES ":write_batch",          KEY,          write_files, .venue = AT_SANDBOX },
	{ "POST",   FILES ":mkdir",                KEY,          mkdir_file, .venue = AT_SANDBOX },
	{ "POST",   FILES ":remove",               KEY,          remove_file, .venue = AT_SANDBOX },
	{ "POST",   FILES ":rename",               KEY,          rename_file, .venue = AT_SANDBOX },
	{ "POST",   FILES ":changes_enable",       KEY,          enable_changes, .venue = AT_SANDBOX },
	{ "POST",   FILES ":changes_disable",      KEY,          disable_changes, .venue = AT_SANDBOX },
	{ "POST",   FILES ":modified",             KEY,          list_changes, .venue = AT_SANDBOX },
	{ "GET",    FILES "/content",              KEY,          download_file, .venue = AT_SANDBOX, .query = "path, user" },
	{ "HEAD",   FILES "/content",              KEY,          download_file, .venue = AT_SANDBOX, .query = "path, user" },
	{ "PUT",    FILES "/content",              KEY,          upload_file, .venue = AT_SANDBOX, .query = "path, user, append, parents, mode" },
	{ "GET",    FILES "/archive",              KEY,          download_archive, .venue = AT_SANDBOX, .query = "path, user, follow" },
	{ "PUT",    FILES "/archive",              KEY,          upload_archive, .venue = AT_SANDBOX, .query = "path, user, parents, keep_owners" },

	{ "POST",   "/v1/secrets",                 KEY,          create_secret },
	{ "GET",    "/v1/secrets",                 KEY,          list_secrets, .query = PAGE ", name" },
	{ "GET",    "/v1/secrets/{}",              KEY,          get_secret },
	{ "POST",   "/v1/secrets/{}:rotate",       KEY,          rotate_secret },
	{ "DELETE", "/v1/secrets/{}",              KEY,          revoke_secret, EVEN_IF_USED },
	{ "POST",   REFERENCES,                    KEY,          refuse_reference },
	{ "DELETE", REFERENCES "/{}",              KEY,          revoke_secret, ONLY_IF_UNUSED },
	{ "GET",    "/v1/audit",                   KEY,          list_audit, .query = PAGE ", after, order, sandbox_id, kind, decision, host, secret, sandbox, since" },

	{ "POST",   "/v1/templates",               KEY,          create_template },
	{ "GET",    "/v1/templates",               KEY,          list_templates, .query = PAGE },
	{ "POST",   "/v1/templates:prune",         KEY,          prune_templates },
	{ "GET",    TEMPLATE,                      KEY,          get_template },
	{ "PATCH",  TEMPLATE,                      KEY,          update_template },
	{ "DELETE", TEMPLATE,                      KEY,          delete_template },
	{ "PUT",    TEMPLATE "/tags/{}",           KEY,          set_tag },
	{ "DELETE", TEMPLATE "/tags/{}",           KEY,          delete_tag },
	{ "DELETE", TEMPLATE "/variants/{}",       KEY,          delete_variant },
	{ "POST",   TEMPLATE "/builds",            KEY,          start_build, .venue = AT_BUILDER },
	{ "GET",    "/v1/builds",                  KEY,          list_builds, .query = PAGE },
	{ "GET",    BUILD,                         KEY,          get_build, .venue = AT_BUILD, .query = "log_offset" },
	{ "PUT",    BUILD "/context",              KEY,          upload_context, .venue = AT_BUILD },
	{ "POST",   BUILD ":cancel",               KEY,          cancel_build, .venue = AT_BUILD },

	{ "POST",   "/admin/api/v1/templates",     ADMIN_KEY,    create_template, SHARED_TEMPLATE },
	{ "GET",    SHARED,                        ADMIN_KEY,    get_template, SHARED_TEMPLATE },
	{ "PATCH",  SHARED,                        ADMIN_KEY,    update_template, SHARED_TEMPLATE },
	{ "DELETE", SHARED,                        ADMIN_KEY,    delete_template, SHARED_TEMPLATE },
	{ "PUT",    SHARED "/tags/{}",             ADMIN_KEY,    set_tag, SHARED_TEMPLATE },
	{ "DELETE", SHARED "/tags/{}",             ADMIN_KEY,    delete_tag, SHARED_TEMPLATE },
	{ "DELETE", SHARED "/variants/{}",         ADMIN_KEY,    delete_variant, SHARED_TEMPLATE },
	{ "POST",   SHARED "/builds",              ADMIN_KEY,    start_build, SHARED_TEMPLATE, .venue = AT_BUILDER },
	{ "GET",    SHARED "/builds/{bld_}",       ADMIN_KEY,    get_build, SHARED_TEMPLATE, .venue = AT_BUILD, .query = "log_offset" },
	{ "PUT",    POOLS,                         ADMIN_KEY,    put_pool },
	{ "GET",    POOLS,                         ADMIN_KEY,    list_pools, .query = PAGE },
	{ "DELETE", POOLS "/{pool_}",              ADMIN_KEY,    delete_pool },
	{ "POST",   ORGS,                          ADMIN_KEY,    create_org },
	{ "GET",    ORGS,                          ADMIN_KEY,    list_orgs, .query = PAGE },
	{ "POST",   ORGS "/{}/api-keys",           ADMIN_KEY,    create_key },
	{ "GET",    ORGS "/{}/api-keys",           ADMIN_KEY,    list_keys, .query = PAGE },
	{ "DELETE", ORGS "/{}/api-keys/{key_}",    ADMIN_KEY,    revoke_key },
	{ "GET",    ORGS "/{}/quota",              ADMIN_KEY,    get_quota },
	{ "PUT",    ORGS "/{}/quota",              ADMIN_KEY,    put_quota },

	{ "GET",    NODES,                         ADMIN_KEY,    list_nodes, .query = PAGE },
	{ "POST",   NODES "/{node_}:drain",        ADMIN_KEY,    drain_node, true },
	{ "POST",   NODES "/{node_}:undrain",      ADMIN_KEY,    drain_node, false },
	{ "DELETE", NODES "/{node_}",              ADMIN_KEY,    remove_node },
};
// clang-format on

static const struct route *match_route(struct router *router)
{
	FOREACH(route, routes) {
		bool head_is_get = route->access == ANYONE && text_equal(router->method, "HEAD");
		if (router_match(router, head_is_get ? "HEAD" : route->method, route->pattern))
			return route;
	}
	return NULL;
}

static void refuse_route(struct request *request, struct error *err)
{
	const char *allowed = buffer_text(&request->router.allowed);
	switch (request->router.miss) {
	case MISS_NO_ROUTE:
		error_set(err, ERR_NOT_FOUND, "no such route");
		break;
	case MISS_UNKNOWN_ACTION:
		error_set(err, ERR_INVALID, "no such action");
		break;
	case MISS_MALFORMED_ID:
		error_set(err, ERR_INVALID, "an id in the path is malformed");
		break;
	case MISS_WRONG_METHOD:
		http_add_field(request->call, "Allow", allowed);
		error_set(err, ERR_WRONG_METHOD, "this route takes %s", allowed);
		break;
	}
}

static const struct route *find_route(struct request *request, const char *path, struct error *err)
{
	request->router = (struct router){ request->head->method, path };
	const struct route *route = match_route(&request->router);
	if (!route)
		refuse_route(request, err);
	for (size_t i = 0; i < COUNT(request->params); i++)
		request->params[i] = router_param(&request->router, i);
	return route;
}

/* A token in a URL ends up in logs and histories. */
static int refuse_token_in_query(const char *query, struct error *err)
{
	static const char *const names[] = { "token", "access_token", "data_plane_token" };
	FOREACH(name, names) {
		scoped(buffer) value = { 0 };
		if (query_get(query, *name, &value, err) != 0)
			return error_set(
				err, ERR_INVALID,
				"send the token in the Authorization header, not in the query");
	}
	return 0;
}

static int authorise(struct request *request, enum access access, struct error *err)
{
	if (access == ANYONE)
		return 0;
	bool is_stream = access == STREAM_TOKEN || access == LATER_TOKEN;
	request->bearer = is_stream ? request_find_token(request, false)
				    : api_bearer(request->head, "Authorization");
	if (!request->bearer && access != LATER_TOKEN)
		return error_set(err, ERR_UNAUTHORIZED,
				 "send one header 'Authorization: Bearer %s'",
				 is_stream ? "STREAM_TOKEN" : "API_KEY");
	if (is_stream) /* it is checked together with the session that it names */
		return 0;
	if (access == METRICS_KEY && opens_metrics(request))
		return 0;
	if (accounts_authenticate(request->services->accounts, request->bearer, SURFACE_NATIVE,
				  &request->caller, err) < 0)
		return -1;
	access_log_note_caller(request->call, &request->caller);
	if (access != KEY && !request->caller.admin)
		return error_set(err, ERR_FORBIDDEN, "this needs an admin key");
	return 0;
}

static int relay_to_venue(const struct request *request, const struct route *route,
			  struct error *err)
{
	const char *id =
		request->params[route->argument == SHARED_TEMPLATE && route->venue == AT_BUILD];
	switch (route->venue) {
	case AT_SANDBOX:
		return request->services->relay->ops->to_sandbox(request->services->relay,
								 request->call, id, err);
	case AT_SESSION:
		return request->services->relay->ops->to_session(
			request->services->relay, request->call, id, request->bearer, err);
	case AT_BUILDER:
	case AT_BUILD:
		return request->services->relay->ops->to_builder(
			request->services->relay, request->call, request->caller.org_id,
			route->venue == AT_BUILD ? id : NULL, err);
	case ANYWHERE:
		break;
	}
	return 0;
}

static int dispatch_to_port(struct request *request, struct grant *grant, struct error *err)
{
	http_call_record(request->call)->route = ROUTE_OF_PORTS;
	access_log_note_sandbox(request->call, grant->sandbox_id);
	int relayed = request->services->relay->ops->to_sandbox(
		request->services->relay, request->call, grant->sandbox_id, err);
	if (relayed)
		return relayed;
	return connect_by_name(request, grant, err);
}

static int dispatch(struct request *request, struct error *err)
{
	const char *target = request->head->target;
	struct grant grant;
	bool is_tunnel = text_equal(request->head->method, "CONNECT");
	if (port_name_parse(is_tunnel ? target : h1_get(request->head, "Host"),
			    request->services->domain, &grant))
		return dispatch_to_port(request, &grant, err);
	if (is_tunnel)
		return error_set(err, ERR_NOT_FOUND,
				 "CONNECT takes only the host name of a sandbox's port");
	size_t length = strcspn(target, "?");
	request->query = target + length + (target[length] == '?');
	scoped(buffer) decoded = { 0 };
	if (!url_decode(bytes_of(target, length), &decoded))
		return error_set(err, ERR_INVALID, "the path is badly encoded");
	const char *path = buffer_text(&decoded);
	if (text_after(path, "/api/v1/"))
		path += strlen("/api");
	request->data_plane = text_after(path, "/v1/sessions/");

	const struct route *route = find_route(request, path, err);
	http_call_record(request->call)->route = route ? route->pattern : NULL;
	if (route && text_after(route->pattern, SANDBOX))
		access_log_note_sandbox(request->call, request->params[0]);
	/* The query and the fields of a request for a guest are the guest's. */
	bool is_ours = route && route->handle != proxy_session;
	if (!route ||
	    (is_ours && request->data_plane && refuse_token_in_query(request->query, err) < 0) ||
	    authorise(request, route->access, err) < 0 ||
	    (is_ours && query_check_names(request->query, route->query, err) < 0) ||
	    (is_ours && api_idempotency_key(request->head, &request->idempotency.key, err) < 0))
		return -1;
	auto_free char *name = xformat("%s %s", route->method, route->pattern);
	request->idempotency.route = name;
	request->argument = route->argument;
	int relayed = relay_to_venue(request, route, err);
	if (relayed)
		return relayed;
	return route->handle(request, err);
}

static struct request request_of(struct http_call *call, const struct services *services)
{
	struct request request = { .call = call,
				   .head = http_call_head(call),
				   .services = services };
	text_copy(request.id, http_call_record(call)->id);
	http_add_field(call, "x-request-id", request.id);
	return request;
}

static void serve(struct http_call *call, void *services)
{
	struct request request = request_of(call, services);
	struct error err;
	if (dispatch(&request, &err) < 0)
		reply_error(&request, &err);
	json_decref(request.body);
	router_clear(&request.router);
}

static void refuse(struct http_call *call, const struct error *why, void *services)
{
	struct request request = request_of(call, services);
	reply_error(&request, why);
}

const struct http_handlers native_api = { serve, refuse };

static void serve_probe(struct http_call *call, void *services)
{
	struct error err;
	error_set(&err, ERR_NOT_FOUND, "this is a node; ask an API server");
	const struct h1_head *head = http_call_head(call);
	struct request request = request_of(call, *(const struct services **)services);
	const struct route *route = NULL;
	if (text_among(head->target, STRINGS("/healthz", "/readyz", "/metrics")))
		route = find_route(&request, head->target, &err);
	router_clear(&request.router);
	http_call_record(call)->route = route ? route->pattern : NULL;
	if (route && route->handle != get_health && !request.services)
		error_set(&err, ERR_UNAVAILABLE, "the node has yet to join its cluster");
	else if (route && authorise(&request, route->access, &err) == 0 &&
		 route->handle(&request, &err) == 0)
		return;
	reply_error(&request, &err);
}

const struct http_handlers native_probes = { serve_probe, refuse };
