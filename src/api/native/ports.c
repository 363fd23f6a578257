/* Routes that open and close ports, and the ways in to them. */
#include "control/sessions/ports.h"

#include "api/ingress/forward.h"
#include "api/ingress/names.h"
#include "api/native/handlers.h"
#include "base/alloc.h"
#include "base/file.h"
#include "control/sessions/sessions.h"

static json_t *exposure_view(const struct request *request, const struct exposure *exposure)
{
	struct port_name name = port_name_of(exposure->sandbox_id, (uint16_t)exposure->port,
					     request->services->domain);
	// clang-format off
	return json_pack("{sI ss ss ss ss sn sn sn sn so so so}",
		"port", (json_int_t)exposure->port,
		"protocol", port_protocol_names[exposure->protocol],
		"visibility", exposure->is_public ? "public" : "private",
		"desired_state", exposure->is_closed ? "closed" : "open",
		"apply_state", "applied",
		"last_error", "last_bridge_status", "last_applied_bridge_generation", "last_observed_at",
		"url", json_sprintf("%s://%s%s", came_by_https(request->call) ? "https" : "http", name.text,
				    api_port_suffix(request->head)),
		"created_at", json_time_or_null(exposure->created_at),
		"updated_at", json_time_or_null(exposure->updated_at));
	// clang-format on
}

int list_ports(struct request *request, struct error *err)
{
	scoped(records) found = { 0 };
	if (ports_list(request->services->sessions, &request->caller, request->params[0], &found,
		       err) < 0)
		return -1;
	json_t *views = json_array();
	for (size_t i = 0; i < found.count; i++)
		json_array_append_new(views,
				      exposure_view(request, (struct exposure *)found.items + i));
	return reply_json(request, 200, json_pack("{so}", "exposures", views));
}

int set_port(struct request *request, struct error *err)
{
	const char *protocol = "tcp", *visibility = "private";
	uint64_t port;
	if (!text_to_u64(request->params[1], &port))
		return error_field(err, "port", "port must be a number");
	if (request_read_json(request, err) < 0 ||
	    member_text(request->body, "protocol", &protocol, err) < 0 ||
	    member_text(request->body, "visibility", &visibility, err) < 0)
		return -1;
	if (!text_among(protocol, STRINGS("tcp", "http")))
		return error_field(err, "protocol", "protocol must be tcp or http");
	if (!text_among(visibility, STRINGS("private", "public")))
		return error_field(err, "visibility", "visibility must be private or public");
	struct exposure wish = {
		.port = (int64_t)lesser(port, INT64_MAX),
		.protocol = text_equal(protocol, "tcp") ? PROTOCOL_TCP : PROTOCOL_HTTP,
		.is_public = request->argument == PORT_OPEN && text_equal(visibility, "public"),
		.is_closed = request->argument == PORT_CLOSED,
	};
	text_copy(wish.sandbox_id, request->params[0]);
	if (ports_set(request->services->sessions, &request->caller, &request->idempotency, &wish,
		      err) < 0)
		return -1;
	return reply_json(request, 200,
			  json_pack("{so}", "exposure", exposure_view(request, &wish)));
}

/* What follows `/proxy` goes on as it came, still encoded. */
int proxy_session(struct request *request, struct error *err)
{
	scoped(session) session = { 0 };
	if (sessions_authenticate(request->services->sessions, request->params[0], request->bearer,
				  &session, err) < 0)
		return -1;
	if (!session_has_port(&session))
		return error_set(err, ERR_INVALID, "this session is not a port's");
	struct path prefix =
		path_of("%s/v1/sessions/%s/proxy",
			text_after(request->head->target, "/api/") ? "/api" : "", session.id);
	const char *rest = text_after(request->head->target, prefix.text);
	if (!rest || !strchr("/?", *rest))
		return error_set(err, ERR_INVALID, "the path must not be encoded up to /proxy/");
	auto_free char *target = xformat("%s%s", *rest == '/' ? "" : "/", rest);
	struct forwarding forwarding = { grant_of_session(&session), target, prefix.text,
					 request->bearer, session.protocol == PROTOCOL_CDP };
	return forward_call(request->call, request->services->connections, &forwarding, err);
}

int connect_by_name(struct request *request, struct grant *grant, struct error *err)
{
	/* On a public port, Authorization is the guest's own business unless it is plainly ours. */
	const char *token = request_find_token(request, true);
	if (ports_authenticate(request->services->sessions, token, grant, err) < 0)
		return -1;
	if (text_equal(request->head->method, "CONNECT"))
		return forward_connection(request->call, request->services->connections, grant,
					  err);
	return forward_call(request->call, request->services->connections,
			    &(struct forwarding){ *grant, request->head->target, .token = token },
			    err);
}
