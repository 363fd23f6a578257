/* Routes that make, show and revoke sessions. */
#include "api/native/files/file_views.h"
#include "api/native/paging.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/sessions/command_body.h"
#include "api/native/sessions/session_view.h"
#include "base/alloc.h"
#include "http/url.h"

struct watch_body {
	const char *user;
	bool is_recursive;
};

// clang-format off
static const struct schema watch_schema = { TYPE_OBJECT, FIELDS(
	PATH_FIELDS("path", "The file or folder to watch."),
	{ "recursive", BOOLEAN,
	  "Whether to watch the folders inside it too.", .preset = "false",
	  INTO(watch_body, is_recursive) },
	USER_FIELD(watch_body),
) };
// clang-format on

static int read_watch(struct request *request, struct session *session, struct error *err)
{
	struct watch_body body = { 0 };
	struct path path;
	if (request_read_body(request, &body, err) < 0 ||
	    read_path(request->body, "path", &path, err) < 0)
		return -1;
	scoped(buffer) encoded = { 0 };
	url_encode(path.text, &encoded);
	session->path = xstrdup(buffer_text(&encoded));
	session->is_recursive = body.is_recursive;
	session->user = xstrdup(body.user);
	return 0;
}

struct port_body {
	int64_t port;
	const char *protocol;
};

// clang-format off
#define PORT_FIELDS(protocols)                                                                   \
	{ "protocol", protocols, "What the port speaks.", REQUIRED, INTO(port_body, protocol) }, \
	{ "port", &port_schema, "The port in the guest.", REQUIRED, INTO(port_body, port) },

static const struct schema port_session_schema = { TYPE_OBJECT,
	FIELDS(PORT_FIELDS(LIMITED_TO("http", "tcp"))) };
static const struct schema protocol_session_schema = { TYPE_OBJECT,
	FIELDS(PORT_FIELDS(LIMITED_TO("cdp"))) };
// clang-format on

static int read_port(struct request *request, struct session *session, struct error *err)
{
	struct port_body body = { 0 };
	if (request_read_body(request, &body, err) < 0)
		return -1;
	session->port = body.port;
	for (enum port_protocol protocol = 0; port_protocol_names[protocol]; protocol++)
		if (text_equal(body.protocol, port_protocol_names[protocol]))
			session->protocol = protocol;
	return 0;
}

static int read_session(struct request *request, struct session *session, struct error *err)
{
	if (session_has_process(session))
		return read_command(request, session, err);
	if (session_has_port(session))
		return read_port(request, session, err);
	return read_watch(request, session, err);
}

static int create_session(struct request *request, struct error *err)
{
	scoped(session) session =
		session_in_sandbox(request, (enum session_kind)request->route->argument);
	struct secret token;
	if (read_session(request, &session, err) < 0 ||
	    sessions_create(request->services->sessions, &request->caller, &request->idempotency,
			    &session, &token, err) < 0)
		return -1;
	return reply_json(request, 201, session_view(&session, &token));
}

struct list_query {
	const char *kind;
};

// clang-format off
static const struct schema list_schema = { TYPE_OBJECT, FIELDS(
	{ "kind", &session_kind_schema,
	  "Lists only sessions of this kind.", EMPTY_IS_ABSENT, INTO(list_query, kind) },
) };
// clang-format on

static json_t *listed_view(const void *session)
{
	return session_view(session, NULL);
}

static int list_sessions(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	struct list_query query = { .kind = "" };
	scoped(records) found = { 0 };
	if (request_read_page(request, "sessions", request->params[0], &pager, err) < 0 ||
	    request_read_query(request, &query, err) < 0 ||
	    sessions_list(request->services->sessions, &request->caller, request->params[0],
			  query.kind, &pager.page, &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, listed_view);
}

static int get_session(struct request *request, struct error *err)
{
	scoped(session) session = { 0 };
	if (sessions_get(request->services->sessions, &request->caller, process_in_path(request),
			 &session, err) < 0)
		return -1;
	return reply_json(request, 200, session_view(&session, NULL));
}

static int revoke_session(struct request *request, struct error *err)
{
	scoped(session) session = { 0 };
	if (sessions_revoke(request->services->sessions, &request->caller, process_in_path(request),
			    &session, err) < 0)
		return -1;
	return reply_json(request, 200, session_view(&session, NULL));
}

// clang-format off
static const struct route routes[] = {
	{ "POST", SANDBOX "/process-sessions", KEY, create_session, SESSION_PROCESS, AT_SANDBOX,
	  DOC("createProcessSession", "Create a command, and get it as a session"),
	  HEADERS(IDEMPOTENCY_KEY), BODY(&command_body_schema),
	  REPLY(201, "The session.", &session_schema) },
	{ "POST", SANDBOX "/terminal-sessions", KEY, create_session, SESSION_TERMINAL, AT_SANDBOX,
	  DOC("createTerminal", "Create a terminal, which starts when a WebSocket attaches"),
	  HEADERS(IDEMPOTENCY_KEY), OPTIONAL_BODY(&terminal_body_schema),
	  REPLY(201, "The session.", &session_schema) },
	{ "POST", SANDBOX "/file-watch-sessions", KEY, create_session, SESSION_FILE_WATCH,
	  AT_SANDBOX,
	  DOC("createWatch", "Create a file watch, which starts when a client attaches"),
	  HEADERS(IDEMPOTENCY_KEY), BODY(&watch_schema),
	  REPLY(201, "The session.", &session_schema) },
	{ "POST", SANDBOX "/port-sessions", KEY, create_session, SESSION_PORT, AT_SANDBOX,
	  DOC("createPortSession", "Open a port, and get a token for it"),
	  HEADERS(IDEMPOTENCY_KEY), BODY(&port_session_schema),
	  REPLY(201, "The session.", &session_schema) },
	{ "POST", SANDBOX "/protocol-sessions", KEY, create_session, SESSION_PROTOCOL, AT_SANDBOX,
	  DOC("createProtocolSession", "Get a token for a browser's debugging port"),
	  HEADERS(IDEMPOTENCY_KEY), BODY(&protocol_session_schema),
	  REPLY(201, "The session.", &session_schema) },
	{ "GET", SANDBOX "/sessions", KEY, list_sessions,
	  DOC("listSessions", "List a sandbox's sessions"),
	  .query = &list_schema, REPLY_PAGE(&session_schema) },
	{ "GET", SANDBOX "/sessions/{_}", KEY, get_session,
	  DOC("getSession", "Get a session"), REPLY(200, "The session.", &session_schema) },
	{ "DELETE", SANDBOX "/sessions/{_}", KEY, revoke_session, .served_at = AT_SANDBOX,
	  DOC("revokeSession", "Revoke a session"),
	  .details = "A terminal is hung up, while a command runs on.",
	  REPLY(200, "The session.", &session_schema) },
};
// clang-format on

const struct route_table session_routes = { "Sessions", routes, COUNT(routes) };
