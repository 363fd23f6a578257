#include "api/access_log.h"
#include "api/common.h"
#include "api/ingress/names.h"
#include "api/mcp/api.h"
#include "api/mcp/settings.h"
#include "base/task.h"
#include "control/accounts/accounts.h"
#include "http/sse.h"
#include "mcp/protocol.h"
#include "mcp/tools.h"

#define HEARTBEAT_EVERY SECONDS(10)
#define LASTING_MESSAGE_MAX KIB(256)

struct exchange {
	struct http_call *call;
	const struct h1_head *head;
	struct mcp_settings settings;
	struct mcp_session session;
	struct mcp_message message;
	int64_t began_at;
	json_t *reply;
};

static void exchange_clear(struct exchange *exchange)
{
	mcp_settings_clear(&exchange->settings);
	client_free(exchange->session.client);
	mcp_message_clear(&exchange->message);
	json_decref(exchange->reply);
}

/* After DNS rebinding a page's origin agrees with Host, so that alone proves nothing. */
static int check_origin(const struct h1_head *head, struct error *err)
{
	const char *origin = h1_get(head, "Origin"), *host = h1_get(head, "Host");
	struct endpoint endpoint;
	if (!origin ||
	    ((text_equal(text_after(origin, "http://"), host) ||
	      text_equal(text_after(origin, "https://"), host)) &&
	     endpoint_parse(host, "80", &endpoint, err) == 0 && endpoint_is_loopback(&endpoint)))
		return 0;
	return error_set(err, ERR_FORBIDDEN, "web pages may not use /mcp");
}

static struct stream *connect_to_self(void *call, struct error *err)
{
	return http_call_loop_back(call, err);
}

static int admit(struct exchange *exchange, const struct services *services, const char *query,
		 struct error *err)
{
	const char *key = api_bearer(exchange->head, "Authorization");
	struct mcp_settings *settings = &exchange->settings;
	struct caller caller;
	if (check_origin(exchange->head, err) < 0)
		return -1;
	if (!key)
		return error_set(err, ERR_UNAUTHORIZED,
				 "send one header 'Authorization: Bearer API_KEY'");
	if (accounts_authenticate(services->accounts, key, SURFACE_NATIVE, &caller, err) < 0 ||
	    mcp_settings_read(query, settings, err) < 0)
		return -1;
	access_log_note_caller(exchange->call, &caller);
	exchange->session = (struct mcp_session){
		.client = client_over(connect_to_self, exchange->call, key),
		.recipe = settings->recipe,
		.name = settings->session.len ? buffer_text(&settings->session) : NULL,
	};
	return 0;
}

static int resume_session(struct exchange *exchange, struct error *err)
{
	const char *token = h1_get(exchange->head, "Mcp-Session-Id");
	if (!token)
		return error_set(err, ERR_INVALID, "send the Mcp-Session-Id that initialize gave");
	if (!mcp_token_valid(client_api_key(exchange->session.client), token))
		return error_set(err, ERR_NOT_FOUND, "no such session");
	text_copy(exchange->session.token.text, token);
	return 0;
}

/* A name that is not plain ASCII would come encoded, but no tool has one. */
static json_t *check_headers(const struct exchange *exchange)
{
	const struct mcp_message *message = &exchange->message;
	const char *version = h1_get(exchange->head, "MCP-Protocol-Version");
	if (!message->version && (!version || mcp_version_has_handshake(version)))
		return NULL;
	if (!message->version && !mcp_version_known(version))
		return mcp_refuse_version(message->id, version);
	if (!message->id)
		return NULL;
	if (!message->version)
		return mcp_error(message->id, RPC_INVALID_PARAMS,
				 "_meta lacks the protocol version");
	if (text_equal(version, message->version) &&
	    text_equal(h1_get(exchange->head, "Mcp-Method"), message->method) &&
	    (!text_equal(message->method, "tools/call") ||
	     text_equal(h1_get(exchange->head, "Mcp-Name"),
			json_get_text(message->params, "name"))))
		return NULL;
	return mcp_error(message->id, RPC_HEADER_MISMATCH,
			 "MCP-Protocol-Version, Mcp-Method and Mcp-Name must agree with the body");
}

static void work(void *arg)
{
	struct exchange *exchange = arg;
	exchange->reply = mcp_answer(&exchange->session, &exchange->message);
}

static int send_event(struct http_call *call, json_t *message, struct error *err) /* takes it */
{
	scoped(buffer) event = { 0 };
	sse_begin(&event, "message", 0);
	json_write(message, &event);
	json_decref(message);
	sse_end(&event);
	return http_write_stream(call, buffer_bytes(&event), err);
}

static int64_t next_sign_of_life(const struct exchange *exchange)
{
	return deadline_in(mcp_wants_progress(&exchange->message) ? MCP_PROGRESS_EVERY
								  : HEARTBEAT_EVERY);
}

static int send_sign_of_life(struct exchange *exchange, struct error *err)
{
	if (!mcp_wants_progress(&exchange->message))
		return http_write_stream(exchange->call, bytes_of_text(SSE_HEARTBEAT), err);
	return send_event(exchange->call, mcp_progress(&exchange->message, exchange->began_at),
			  err);
}

/* Clients and proxies give up on a reply that is silent for long. */
static void stream_reply(struct exchange *exchange, struct task *task)
{
	struct http_call *call = exchange->call;
	struct error gone;
	http_add_field(call, "Cache-Control", "no-store");
	http_add_field(call, "X-Accel-Buffering", "no");
	http_begin_stream(call, 200, "text/event-stream");
	do {
		if (fiber_interrupted() || send_sign_of_life(exchange, &gone) < 0)
			return;
	} while (!task_await(task, next_sign_of_life(exchange)));
	send_event(call, take(exchange->reply), &gone);
}

static int answer(struct exchange *exchange, struct error *err)
{
	bool may_stream = h1_has_item(exchange->head, "Accept", "text/event-stream");
	scoped(task) task = { 0 };
	/* Only in the newer era does a client cancel by hanging up. */
	exchange->message.spares_command = !exchange->message.version;
	exchange->began_at = now_ms();
	http_call_interrupt_on_hangup(exchange->call);
	if (task_start(&task, work, exchange, err) < 0)
		return -1;
	if (!task_await(&task, may_stream ? next_sign_of_life(exchange) : NEVER)) {
		if (fiber_interrupted())
			return error_set(err, ERR_UNAVAILABLE, "the client has gone");
		stream_reply(exchange, &task);
		return 0;
	}
	/* In the older era, 404 would mean that the session is over. */
	int64_t code = json_get_int(json_object_get(exchange->reply, "error"), "code");
	return api_reply_json(exchange->call,
			      exchange->message.version && code == RPC_METHOD_NOT_FOUND ? 404 : 200,
			      take(exchange->reply));
}

static int take_notice(struct exchange *exchange, struct error *err)
{
	json_t *cancelled = mcp_cancelled_id(&exchange->message);
	bool kills = cancelled && !mcp_is_time_out(&exchange->message);
	if (kills && h1_get(exchange->head, "Mcp-Session-Id") &&
	    (resume_session(exchange, err) < 0 ||
	     tool_cancel_run(&exchange->session, cancelled, err) < 0))
		return -1;
	http_reply(exchange->call, 202, NULL, bytes_of("", 0));
	return 0;
}

/* A call may last for minutes, and must not hold the room for large bodies that long. */
static int release_body(struct exchange *exchange, size_t size, struct error *err)
{
	if (text_equal(json_get_text(exchange->message.params, "name"), "write_file"))
		return 0;
	http_call_drop_body(exchange->call);
	if (size > LASTING_MESSAGE_MAX)
		return error_set(err, ERR_TOO_LARGE,
				 "only write_file takes a message over 256 KiB");
	return 0;
}

static int post(struct exchange *exchange, struct error *err)
{
	struct mcp_message *message = &exchange->message;
	struct bytes text;
	if (api_read_json_text(exchange->call, MCP_MESSAGE_MAX, &text, err) < 0)
		return -1;
	json_t *refusal = mcp_read(text, message);
	refusal = refusal ? refusal : check_headers(exchange);
	if (refusal)
		return api_reply_json(exchange->call, 400, refusal);
	if (release_body(exchange, text.len, err) < 0)
		return -1;
	if (!message->id)
		return take_notice(exchange, err);
	if (!message->version && text_equal(message->method, "initialize"))
		http_add_field(exchange->call, "Mcp-Session-Id",
			       mcp_token_new(client_api_key(exchange->session.client)).text);
	else if (!message->version && resume_session(exchange, err) < 0)
		return -1;
	return answer(exchange, err);
}

static int dispatch(struct exchange *exchange, struct error *err)
{
	if (text_equal(exchange->head->method, "POST"))
		return post(exchange, err);
	if (!text_equal(exchange->head->method, "DELETE")) {
		http_add_field(exchange->call, "Allow", "POST, DELETE");
		return error_set(err, ERR_WRONG_METHOD, "this route takes POST, DELETE");
	}
	if (resume_session(exchange, err) < 0 || mcp_session_end(&exchange->session, err) < 0)
		return -1;
	http_reply(exchange->call, 204, NULL, bytes_of("", 0));
	return 0;
}

bool mcp_serve(struct http_call *call, const struct services *services)
{
	scoped(exchange) exchange = { call, http_call_head(call) };
	const char *rest = text_after(exchange.head->target, "/mcp");
	/* A guest's own server may have this path too. */
	if (!rest || (*rest && *rest != '?') ||
	    port_name_parse(h1_get(exchange.head, "Host"), services->domain, &(struct grant){ 0 }))
		return false;
	struct http_record *record = http_call_record(call);
	record->route = "/mcp";
	struct error err;
	http_add_field(call, "x-request-id", record->id);
	if (admit(&exchange, services, rest + (*rest == '?'), &err) == 0 &&
	    dispatch(&exchange, &err) == 0)
		return true;
	int status = error_status(&err);
	if (status == 401)
		http_add_field(call, "WWW-Authenticate", "Bearer");
	api_reply_json(call, status,
		       mcp_error(exchange.message.id,
				 status < 500 ? RPC_INVALID_REQUEST : RPC_INTERNAL_ERROR,
				 error_message_for(&err, record->id)));
	return true;
}
