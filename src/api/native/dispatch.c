/* The way from a request to its handler. */
#include "api/access_log.h"
#include "api/ingress/names.h"
#include "api/native/admin/monitoring.h"
#include "api/native/api.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/sessions/ports.h"
#include "api/relay/relay.h"
#include "base/alloc.h"
#include "control/accounts/accounts.h"
#include "http/url.h"

static const struct route *match_route(struct router *router)
{
	bool is_head = text_equal(router->method, "HEAD");
	for (const struct route_table *const *table = route_tables; *table; table++) {
		FOREACH_ROUTE(route, *table) {
			const char *method =
				is_head && route->access == ANYONE ? "HEAD" : route->method;
			if (router_match(router, method, route->pattern))
				return route;
		}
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
	request->route = route;
	http_call_record(request->call)->route = route ? route->pattern : NULL;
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

static enum relayed relay_to_node(const struct request *request, struct error *err)
{
	struct relay *relay = request->services->relay;
	const char *org_id = request->caller.org_id;
	switch (request->route->served_at) {
	case AT_SANDBOX:
		return relay->ops->to_sandbox(relay, request->call, request->params[0], err);
	case AT_SESSION:
		return relay->ops->to_session(relay, request->call, request->params[0],
					      request->bearer, err);
	case AT_BUILDER:
		return relay->ops->to_builder(relay, request->call, org_id, NULL, err);
	case AT_BUILD:
		return relay->ops->to_builder(relay, request->call, org_id,
					      request_last_param(request), err);
	case AT_VOLUME:
		return relay_to_volume(request->services, request->call, &request->caller,
				       request->params[0], err);
	case AT_NEW_VOLUME:
		return relay->ops->to_volume(relay, request->call, org_id, NULL, err);
	case ANYWHERE:
		break;
	}
	return SERVE_HERE;
}

static int dispatch_to_port(struct request *request, struct grant *grant, struct error *err)
{
	struct relay *relay = request->services->relay;
	http_call_record(request->call)->route = ROUTE_OF_PORTS;
	access_log_note_sandbox(request->call, grant->sandbox_id);
	enum relayed relayed = relay->ops->to_sandbox(relay, request->call, grant->sandbox_id, err);
	if (relayed == RELAY_FAILED)
		return -1;
	return relayed == RELAYED ? 0 : connect_by_name(request, grant, err);
}

static int admit(struct request *request, struct error *err)
{
	/* The query and the headers of a request for a guest are the guest's. */
	if (text_equal(request->route->method, "*"))
		return authorise(request, request->route->access, err);
	if (request->data_plane && refuse_token_in_query(request->query, err) < 0)
		return -1;
	if (authorise(request, request->route->access, err) < 0)
		return -1;
	if (request_check_query_names(request, err) < 0)
		return -1;
	return api_idempotency_key(request->head, &request->idempotency.key, err);
}

static int dispatch_to_route(struct request *request, const char *path, struct error *err)
{
	const struct route *route = find_route(request, path, err);
	if (!route)
		return -1;
	if (text_after(route->pattern, SANDBOX))
		access_log_note_sandbox(request->call, request->params[0]);
	if (admit(request, err) < 0)
		return -1;
	auto_free char *name = xformat("%s %s", route->method, route->pattern);
	request->idempotency.route = name;
	enum relayed relayed = relay_to_node(request, err);
	if (relayed == RELAY_FAILED)
		return -1;
	return relayed == RELAYED ? 0 : route->handle(request, err);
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
	return dispatch_to_route(request, path, err);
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
	scoped(request) request = request_of(call, services);
	struct error err;
	if (dispatch(&request, &err) < 0)
		reply_error(&request, &err);
}

static void refuse(struct http_call *call, const struct error *why, void *services)
{
	struct request request = request_of(call, services);
	reply_error(&request, why);
}

const struct http_handlers native_api = { serve, refuse };

static int dispatch_probe(struct request *request, struct error *err)
{
	const char *target = request->head->target;
	if (!text_among(target, STRINGS("/healthz", "/readyz", "/metrics")))
		return error_set(err, ERR_NOT_FOUND, "this is a node; ask an API server");
	const struct route *route = find_route(request, target, err);
	if (!route)
		return -1;
	if (text_equal(target, "/healthz"))
		return route->handle(request, err);
	if (!request->services)
		return error_set(err, ERR_UNAVAILABLE, "the node has yet to join its cluster");
	if (authorise(request, route->access, err) < 0)
		return -1;
	return route->handle(request, err);
}

static void serve_probe(struct http_call *call, void *services)
{
	scoped(request) request = request_of(call, *(const struct services **)services);
	struct error err;
	if (dispatch_probe(&request, &err) < 0)
		reply_error(&request, &err);
}

const struct http_handlers native_probes = { serve_probe, refuse };
