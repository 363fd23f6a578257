#include "api/native/sessions/ports.h"

#include "api/ingress/forward.h"
#include "api/ingress/names.h"
#include "api/native/route.h"
#include "base/alloc.h"
#include "base/file.h"
#include "control/common/limits.h"
#include "control/sessions/ports.h"
#include "control/sessions/sessions.h"

// clang-format off
static const struct schema exposure_schema = { TYPE_VIEW, "Exposure",
	"Who may reach one of a sandbox's ports.", FIELDS(
	{ "port", &port_schema, "The port in the guest." },
	{ "protocol", CHOICE("tcp", "http"), "What the port speaks." },
	{ "visibility", CHOICE("private", "public"),
	  "A private port needs a key or a token, and a public one does not." },
	{ "desired_state", CHOICE("open", "closed"), "Whether anybody may reach it." },
	{ "apply_state", CHOICE("applied"),
	  "Always `applied`, since a change takes effect at once." },
	{ "last_error", ALWAYS_NULL, "Present for SPACE's clients." },
	{ "last_bridge_status", ALWAYS_NULL, "Present for SPACE's clients." },
	{ "last_applied_bridge_generation", ALWAYS_NULL, "Present for SPACE's clients." },
	{ "last_observed_at", ALWAYS_NULL, "Present for SPACE's clients." },
	{ "url", STRING, "The port's own URL." },
	{ "created_at", TIME, "When the port was first opened or closed." },
	{ "updated_at", TIME, "When that last changed." },
) };

static const struct schema changed_schema = { TYPE_VIEW, FIELDS(
	{ "exposure", &exposure_schema, "The port's new setting." },
) };
// clang-format on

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
		"last_error", "last_bridge_status", "last_applied_bridge_generation",
		  "last_observed_at",
		"url", json_sprintf("%s://%s%s", came_by_https(request->call) ? "https" : "http", name.text,
				    api_port_suffix(request->head)),
		"created_at", json_time_or_null(exposure->created_at),
		"updated_at", json_time_or_null(exposure->updated_at));
	// clang-format on
}

static int list_ports(struct request *request, struct error *err)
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

enum { PORT_OPEN, PORT_CLOSED };

struct port_body {
	const char *protocol, *visibility;
};

// clang-format off
#define PORT_FIELDS(visibility_flags)                                                            \
	{ "protocol", LIMITED_TO("tcp", "http"), "What the port speaks.", .preset = "tcp",       \
	  INTO(port_body, protocol) },                                                           \
	{ "visibility", LIMITED_TO("private", "public"),                                         \
	  "A private port needs a key or a token, and a public one does not.", visibility_flags, \
	  .preset = "private", INTO(port_body, visibility) },

static const struct schema open_schema = { TYPE_OBJECT, FIELDS(PORT_FIELDS(0)) };
static const struct schema close_schema = { TYPE_OBJECT, FIELDS(PORT_FIELDS(UNLISTED)) };
// clang-format on

static int set_port(struct request *request, struct error *err)
{
	uint64_t port;
	if (!text_to_u64(request->params[1], &port))
		return error_field(err, "port", "port must be a number");
	struct port_body body = { 0 };
	if (request_read_body(request, &body, err) < 0)
		return -1;
	struct exposure exposure = {
		.port = (int64_t)lesser(port, INT64_MAX),
		.protocol = text_equal(body.protocol, "tcp") ? PROTOCOL_TCP : PROTOCOL_HTTP,
		.is_public = request->route->argument == PORT_OPEN &&
			     text_equal(body.visibility, "public"),
		.is_closed = request->route->argument == PORT_CLOSED,
	};
	text_copy(exposure.sandbox_id, request->params[0]);
	if (ports_set(request->services->sessions, &request->caller, &request->idempotency,
		      &exposure, err) < 0)
		return -1;
	return reply_json(request, 200,
			  json_pack("{so}", "exposure", exposure_view(request, &exposure)));
}

/* What follows `/proxy` goes on as it came, still encoded. */
static int proxy_session(struct request *request, struct error *err)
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

// clang-format off
static const struct route routes[] = {
	{ "GET", SANDBOX "/ports", KEY, list_ports,
	  DOC("listPorts", "List the ports that have been opened or closed"),
	  .details = "Every other port is private.",
	  REPLY(200, "The ports.", VIEW(
		{ "exposures", ARRAY_OF(&exposure_schema), "The setting of each port." }, )) },
	{ "POST", SANDBOX "/ports/{}/open", KEY, set_port, PORT_OPEN, AT_SANDBOX,
	  DOC("openPort", "Open a port to keys and tokens, or to anyone"), HEADERS(IDEMPOTENCY_KEY),
	  OPTIONAL_BODY(&open_schema), REPLY(200, "The port is open.", &changed_schema) },
	{ "POST", SANDBOX "/ports/{}/close", KEY, set_port, PORT_CLOSED, AT_SANDBOX,
	  DOC("closePort", "Close a port to everyone, and cut its connections"),
	  HEADERS(IDEMPOTENCY_KEY),
	  OPTIONAL_BODY(&close_schema), REPLY(200, "The port is closed.", &changed_schema) },
	{ "*", SESSION "/proxy", STREAM_TOKEN, proxy_session, .served_at = AT_SESSION,
	  DOC("proxyRoot", "Reach a session's port, with any method or a WebSocket"),
	  REPLY(0, "The guest's reply.") },
	{ "*", SESSION "/proxy/*", STREAM_TOKEN, proxy_session, .served_at = AT_SESSION,
	  DOC("proxyPath", "Reach a path on a session's port, with any method or a WebSocket"),
	  REPLY(0, "The guest's reply.") },
};
// clang-format on

const struct route_table port_routes = { "Ports", routes, COUNT(routes) };
