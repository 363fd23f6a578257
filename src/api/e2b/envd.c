/* The routes of E2B's in-guest daemon, which are answered here, and who may call them. */
#include "api/e2b/envd.h"

#include <errno.h>

#include "api/e2b/handlers.h"
#include "api/e2b/names.h"
#include "api/e2b/rpc.h"
#include "api/relay/relay.h"
#include "control/sandboxes/access.h"
#include "control/sessions/sandbox_tokens.h"
#include "http/url.h"

/* SDKs word a kill during a stream in this way. They check the sandbox's health only if the message
 * lacks the words of SANDBOX_GONE. */
#define KILLED_MIDWAY \
	"the sandbox was killed or reached its end of life before the stream completed"

enum form { PLAIN, UNARY, STREAM, CLIENT_STREAM };

static int report_health(struct e2b_call *call, struct error *err)
{
	return e2b_reply(call, 204, NULL);
}

#define PROCESS "/process.Process/"
#define FILES "/filesystem.Filesystem/"

// clang-format off
static const struct route {
	const char *method, *path;
	enum form form;
	e2b_handler *handle;
} routes[] = {
	{ "GET",  "/health",                 PLAIN,         report_health },
	{ "GET",  "/envs",                   PLAIN,         envd_variables },
	{ "GET",  "/files",                  PLAIN,         envd_download },
	{ "HEAD", "/files",                  PLAIN,         envd_download },
	{ "POST", "/files",                  PLAIN,         envd_upload },

	{ "POST", PROCESS "Start",           STREAM,        envd_start },
	{ "POST", PROCESS "Connect",         STREAM,        envd_connect },
	{ "POST", PROCESS "List",            UNARY,         envd_list },
	{ "POST", PROCESS "SendInput",       UNARY,         envd_send_input },
	{ "POST", PROCESS "StreamInput",     CLIENT_STREAM, envd_stream_input },
	{ "POST", PROCESS "CloseStdin",      UNARY,         envd_close_stdin },
	{ "POST", PROCESS "SendSignal",      UNARY,         envd_signal },
	{ "POST", PROCESS "Update",          UNARY,         envd_resize },

	{ "POST", FILES "Stat",              UNARY,         envd_stat },
	{ "POST", FILES "MakeDir",           UNARY,         envd_make_dir },
	{ "POST", FILES "Move",              UNARY,         envd_move },
	{ "POST", FILES "ListDir",           UNARY,         envd_list_dir },
	{ "POST", FILES "Remove",            UNARY,         envd_remove },
	{ "POST", FILES "WatchDir",          STREAM,        envd_watch },
	{ "POST", FILES "CreateWatcher",     UNARY,         envd_create_watcher },
	{ "POST", FILES "GetWatcherEvents",  UNARY,         envd_poll_watcher },
	{ "POST", FILES "RemoveWatcher",     UNARY,         envd_remove_watcher },
};
// clang-format on

bool envd_has_path(const char *path)
{
	return text_among(path, STRINGS("/health", "/envs", "/files")) ||
	       text_after(path, PROCESS) || text_after(path, FILES);
}

int envd_open_files(struct e2b_call *call, struct file_link *link, struct error *err)
{
	link->is_privileged = link->is_detailed = true;
	http_call_interrupt_on_hangup(call->http);
	return file_link_open(link, call->services->connections, &call->caller,
			      call->sandbox_id.text, buffer_text(&call->user), err);
}

json_t *envd_identity(const struct sandbox *sandbox)
{
	return json_pack("{ss ss ss}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID",
			 id_digits(sandbox->id).text, "E2B_TEMPLATE_ID",
			 e2b_template_id(sandbox).text);
}

json_t *envd_environment(const struct sandbox *sandbox)
{
	json_t *variables = envd_identity(sandbox);
	json_object_update_missing(variables, sandbox->env);
	return variables;
}

/* The token names the sandbox, which some SDKs fail to. */
static int authenticate(struct e2b_call *call, const struct route *route, struct error *err)
{
	const char *token = h1_get(call->head, "X-Access-Token");
	struct sandbox_token signer;
	struct id sandbox_id;
	if (!token && text_equal(route->path, "/files")) {
		if (envd_find_signer(call, &signer, err) < 0)
			return -1;
		token = signer.text;
	}
	if (sandbox_tokens_authenticate(call->services->sandbox_tokens, TOKEN_FOR_EVERYTHING, token,
					&call->caller, &sandbox_id, err) < 0)
		return -1;
	if (call->sandbox_id.text[0] && !text_equal(call->sandbox_id.text, sandbox_id.text))
		return error_set(err, ERR_UNAUTHORIZED, "the access token is another sandbox's");
	call->sandbox_id = sandbox_id;
	return 0;
}

static int resolve_user(struct e2b_call *call, const struct sandbox *sandbox, struct error *err)
{
	scoped(variant) variant = { 0 };
	scoped(buffer) login = { 0 };
	/* A signature covers the user in the query, and no other. */
	const char *encoded =
		call->is_signed ? NULL : text_after(h1_get(call->head, "Authorization"), "Basic ");
	if (query_get(call->query, "username", &call->user, err) < 0)
		return -1;
	if (encoded && !base64_decode(bytes_of_text(encoded), &login))
		return error_set(err, ERR_UNAUTHORIZED, "Authorization is malformed");
	if (!call->user.len && !call->is_named_by_login)
		buffer_add(&call->user,
			   bytes_of(buffer_text(&login), strcspn(buffer_text(&login), ":")));
	if (call->user.len) {
		if (!text_made_of(buffer_text(&call->user), LETTERS DIGITS "._-@$", 1, 256))
			return error_set(err, ERR_UNAUTHORIZED, "invalid username");
		return 0;
	}
	if (sandboxes_find_variant(call->services->sandboxes, sandbox, &variant, err) < 0)
		return -1;
	const char *usual = json_get_text(variant.config, "user");
	buffer_add_text(&call->user, usual ? usual : DEFAULT_USER OR_ELSE_ROOT);
	return 0;
}

static int await_sandbox(struct e2b_call *call, struct sandbox *sandbox, struct error *err)
{
	if (e2b_find_sandbox(call, call->sandbox_id.text, sandbox, err) < 0)
		return -1;
	return access_await(call->services->sandboxes, sandbox->id, PLAIN_ACCESS, err);
}

static int call_handler(struct e2b_call *call, const struct route *route,
			const struct sandbox *sandbox, struct error *err)
{
	call->sandbox = sandbox;
	envd_reopen_watchers(call);
	if (resolve_user(call, sandbox, err) < 0 ||
	    (route->form == STREAM && rpc_read_request(call, err) < 0))
		return -1;
	if (route->form == UNARY) {
		call->body = api_read_object(call->http, RPC_MESSAGE_MAX, err);
		if (!call->body)
			return -1;
	}
	return route->handle(call, err);
}

enum presence { PRESENT, PUT_AWAY, KILLED };

static enum presence presence_of_sandbox(struct e2b_call *call)
{
	scoped(sandbox) sandbox = { 0 };
	struct error err;
	if (e2b_find_sandbox(call, call->sandbox_id.text, &sandbox, &err) < 0)
		return err.kind == ERR_NOT_FOUND ? KILLED : PRESENT;
	return sandbox.state == SANDBOX_RUNNING ? PRESENT : PUT_AWAY;
}

static const char *error_detail(const struct error *err, const char *key)
{
	for (size_t i = 0; i < err->detail_count; i++)
		if (text_equal(err->details[i].key, key))
			return err->details[i].value;
	return NULL;
}

static void report_failure(struct e2b_call *call, enum form form, struct error *err)
{
	if (text_equal(error_detail(err, "field"), "user") ||
	    text_equal(error_detail(err, "reason"), "bad_user"))
		error_set(err, ERR_UNAUTHORIZED, "invalid username: '%s'",
			  buffer_text(&call->user));
	enum presence presence = presence_of_sandbox(call);
	bool is_gone = presence != PRESENT;
	if (presence == KILLED && call->is_streaming)
		error_set(err, ERR_UNAVAILABLE, KILLED_MIDWAY);
	else if (is_gone)
		error_set(err, ERR_UNAVAILABLE, SANDBOX_GONE);
	if (form == STREAM || form == CLIENT_STREAM)
		rpc_end_stream(call, err);
	else if (is_gone)
		e2b_reply_unreachable(call, SANDBOX_GONE);
	else if (form == UNARY)
		rpc_reply_error(call, err);
	else if (err->errnum == ENOSPC)
		e2b_reply_status(call, 507, "not enough disk space available");
	else
		e2b_reply_error(call, err);
}

/* No cookie opens anything, so a page of any origin may call. */
static void allow_browsers(struct e2b_call *call)
{
	static const char *const fields[] = { "Access-Control-Allow-Origin",
					      "Access-Control-Allow-Methods",
					      "Access-Control-Expose-Headers" };
	FOREACH(field, fields)
		http_add_field(call->http, *field, "*");
	const char *asked = h1_get(call->head, "Access-Control-Request-Headers");
	if (asked)
		http_add_field(call->http, "Access-Control-Allow-Headers", asked);
}

static enum relayed relay_to_sandbox(struct e2b_call *call, const struct route *route,
				     struct error *err)
{
	if (authenticate(call, route, err) < 0)
		return RELAY_FAILED;
	struct relay *relay = call->services->relay;
	return relay->ops->to_sandbox(relay, call->http, call->sandbox_id.text, err);
}

static void serve_route(struct e2b_call *call, const struct route *route)
{
	scoped(sandbox) sandbox = { 0 };
	struct error err;
	enum relayed relayed = relay_to_sandbox(call, route, &err);
	if (relayed == RELAYED)
		return;
	if (relayed == RELAY_FAILED)
		e2b_reply_error(call, &err);
	else if (await_sandbox(call, &sandbox, &err) < 0)
		e2b_reply_absence(call, &err);
	else if (call_handler(call, route, &sandbox, &err) < 0)
		report_failure(call, route->form, &err);
	else if (route->form == STREAM || route->form == CLIENT_STREAM)
		rpc_end_stream(call, NULL);
}

static const struct route *find_route(struct e2b_call *call, const char *path)
{
	call->router = (struct router){ call->head->method, path };
	FOREACH(route, routes)
		if (router_match(&call->router, route->method, route->path))
			return route;
	return NULL;
}

void envd_serve(struct e2b_call *call, const char *path)
{
	const struct route *route = find_route(call, path);
	http_call_record(call->http)->route = route ? route->path : NULL;
	allow_browsers(call);
	if (text_equal(call->head->method, "OPTIONS"))
		e2b_reply(call, 204, NULL);
	else if (!route)
		e2b_refuse_route(call, path);
	else
		serve_route(call, route);
}
