/* Routes that make, show and revoke sessions. */
#include "api/native/sessions.h"

#include "api/native/file_views.h"
#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "base/alloc.h"
#include "base/duration.h"
#include "control/common/limits.h"
#include "http/url.h"

// clang-format off
json_t *attach_view(const struct session *session, const struct secret *token)
{
	bool has_port = session_has_port(session);
	return json_pack("{so so? ss so s[s* ss]}",
		"url", json_sprintf("/v1/sessions/%s/%s", session->id, has_port ? "proxy" : "attach"),
		"events_url", has_port ? NULL : json_sprintf("/v1/sessions/%s/events", session->id),
		"token", token->text,
		"expires_at", json_time_or_null(session->token_expires_at),
		"token_transport", has_port && session->protocol != PROTOCOL_TCP ? NULL : "first_frame",
			"sec_websocket_protocol", "authorization_header");
}

static json_t *session_view(const struct session *session, const struct secret *token)
{
	scoped(buffer) path = { 0 };
	url_decode(bytes_of_text(session->path ? session->path : ""), &path);
	const char *kind = session_kind_names[session->kind];
	return json_pack("{ss ss ss ss sI sn s[o] so ss? so so? sI so so so}",
		"id", session->id,
		"sandbox_id", session->sandbox_id,
		"kind", kind,
		"state", session_state_name(session),
		"reconnect_count", (json_int_t)greater(session->attaches - 1, 0),
		"last_reconnect_reason",
		"scopes", json_sprintf("%s:connect", kind),
		"target_port", json_int_or_null(session->port),
		"target_protocol", session->port ? port_protocol_names[session->protocol] : NULL,
		"target_path", json_text_or_null(buffer_text(&path)),
		"attach", token ? attach_view(session, token) : NULL,
		"last_seq", (json_int_t)session->last_seq,
		"created_at", json_time_or_null(session->created_at),
		"updated_at", json_time_or_null(session->updated_at),
		"expires_at", json_time_or_null(session->created_at + SESSION_LIFETIME));
}
// clang-format on

struct session session_wish(const struct request *request, enum session_kind kind)
{
	struct session wish = { .kind = kind };
	text_copy(wish.sandbox_id, request->params[0]);
	return wish;
}

int read_terminal_size(const json_t *object, struct terminal_size *size, struct error *err)
{
	int64_t columns, rows;
	if (member_required(object, "cols", err) < 0 || member_required(object, "rows", err) < 0 ||
	    member_int(object, "cols", &columns, err) < 0 ||
	    member_int(object, "rows", &rows, err) < 0 ||
	    check_range("cols", columns, 1, UINT16_MAX, err) < 0 ||
	    check_range("rows", rows, 1, UINT16_MAX, err) < 0)
		return -1;
	*size = (struct terminal_size){ (uint16_t)columns, (uint16_t)rows };
	return 0;
}

static int read_user(const json_t *body, struct session *wish, struct error *err)
{
	const char *user = NULL;
	int result = member_text(body, "user", &user, err);
	wish->user = xstrdup(user);
	return result;
}

int read_command(const json_t *body, struct session *wish, struct error *err)
{
	bool is_terminal = wish->kind == SESSION_TERMINAL, socket_stdin = false,
	     interactive = false;
	const char *timeout = NULL, *cwd = NULL;
	json_t *argv = NULL, *env = NULL, *pty = NULL;
	struct terminal_size size =
		is_terminal ? (struct terminal_size){ 80, 24 } : (struct terminal_size){ 0 };
	if ((!is_terminal && member_required(body, "command", err) < 0) ||
	    member_of_type(body, "command", JSON_ARRAY, &argv, err) < 0 ||
	    member_of_type(body, "env", JSON_OBJECT, &env, err) < 0 ||
	    member_text(body, "cwd", &cwd, err) < 0 || read_user(body, wish, err) < 0 ||
	    member_text(body, "timeout", &timeout, err) < 0 ||
	    member_bool(body, "stdin", &socket_stdin, err) < 0 ||
	    member_bool(body, "interactive", &interactive, err) < 0 ||
	    member_of_type(body, is_terminal ? "size" : "pty", JSON_OBJECT, &pty, err) < 0 ||
	    (pty && read_terminal_size(pty, &size, err) < 0))
		return -1;
	if (timeout && !duration_parse(timeout, &wish->timeout_ms))
		return error_field(err, "timeout",
				   "timeout must be a positive number and a unit, such as 30s, "
				   "1.5m, 2h or 1d");
	wish->argv = argv ? json_incref(argv) : json_pack("[s]", "/bin/sh");
	wish->env = json_incref(env);
	wish->cwd = xstrdup(cwd);
	wish->socket_stdin = socket_stdin;
	wish->interactive = interactive;
	wish->columns = size.columns;
	wish->rows = size.rows;
	return 0;
}

static int read_watch(const json_t *body, struct session *wish, struct error *err)
{
	struct path path;
	scoped(buffer) encoded = { 0 };
	bool is_recursive = false;
	if (member_path(body, "path", &path, err) < 0 ||
	    member_bool(body, "recursive", &is_recursive, err) < 0)
		return -1;
	url_encode(path.text, &encoded);
	wish->path = xstrdup(buffer_text(&encoded));
	wish->is_recursive = is_recursive;
	return read_user(body, wish, err);
}

static int read_port(const json_t *body, struct session *wish, struct error *err)
{
	const char *name;
	if (member_required(body, "port", err) < 0 ||
	    member_int(body, "port", &wish->port, err) < 0 ||
	    member_required(body, "protocol", err) < 0 ||
	    member_text(body, "protocol", &name, err) < 0)
		return -1;
	bool is_plain = wish->kind == SESSION_PORT;
	wish->protocol = !is_plain                 ? PROTOCOL_CDP
			 : text_equal(name, "tcp") ? PROTOCOL_TCP
						   : PROTOCOL_HTTP;
	if (!text_equal(name, port_protocol_names[wish->protocol]))
		return error_field(err, "protocol", "protocol must be %s",
				   is_plain ? "http or tcp" : "cdp");
	return 0;
}

int create_session(struct request *request, struct error *err)
{
	scoped(session) session = session_wish(request, (enum session_kind)request->argument);
	struct secret token;
	if (request_read_json(request, err) < 0 ||
	    (session_has_process(&session) ? read_command
	     : session_has_port(&session)  ? read_port
					   : read_watch)(request->body, &session, err) < 0 ||
	    sessions_create(request->services->sessions, &request->caller, &request->idempotency,
			    &session, &token, err) < 0)
		return -1;
	return reply_json(request, 201, session_view(&session, &token));
}

int list_sessions(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(buffer) kind = { 0 };
	scoped(records) found = { 0 };
	if (request_read_page(request, "sessions", request->params[0], &pager, err) < 0 ||
	    query_get(request->query, "kind", &kind, err) < 0 ||
	    sessions_list(request->services->sessions, &request->caller, request->params[0],
			  buffer_text(&kind), &pager.page, &found, err) < 0)
		return -1;
	const struct session *sessions = found.items;
	for (size_t i = 0; i < found.count &&
			   pager_add(&pager, sessions[i].id, session_view(&sessions[i], NULL));)
		i++;
	return reply_page(request, &pager);
}

int get_session(struct request *request, struct error *err)
{
	scoped(session) session = { 0 };
	if (sessions_get(request->services->sessions, &request->caller, process_in_path(request),
			 &session, err) < 0)
		return -1;
	return reply_json(request, 200, session_view(&session, NULL));
}

int revoke_session(struct request *request, struct error *err)
{
	scoped(session) session = { 0 };
	if (sessions_revoke(request->services->sessions, &request->caller, process_in_path(request),
			    &session, err) < 0)
		return -1;
	return reply_json(request, 200, session_view(&session, NULL));
}
