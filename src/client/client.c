#include "client/client.h"

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/file.h"
#include "http/tls.h"
#include "http/url.h"
#include "net/socket.h"

#define CONNECT_TIMEOUT SECONDS(15)
#define REPLY_TIMEOUT MINUTES(2)
#define BODY_SILENCE_TIMEOUT MINUTES(15)
#define REPLY_MAX MIB(64)

struct client {
	struct endpoint endpoint;
	char *authority, *root, *api_key;
	SSL_CTX *tls;
	client_connector *connect;
	void *context;
};

static bool is_header_word(const char *text)
{
	return h1_value_valid(text) && !strpbrk(text, " \t");
}

struct client *client_new(const char *url, const char *api_key, const char *ca_file,
			  struct error *err)
{
	const char *secure = text_after(url, "https://"),
		   *rest = secure ? secure : text_after(url, "http://");
	if (!rest || !is_header_word(url)) {
		error_set(err, ERR_INVALID, "'%s' is not an http:// or https:// URL", url);
		return NULL;
	}
	if (!is_header_word(api_key)) {
		error_set(err, ERR_INVALID, "the API key holds a blank or a control character");
		return NULL;
	}
	size_t length = strcspn(rest, "/"), root_length = strlen(rest + length);
	root_length -= root_length && rest[length + root_length - 1] == '/';
	owned(client) client = xzalloc(sizeof(*client));
	client->authority = xformat("%.*s", (int)length, rest);
	client->root = xformat("%.*s", (int)root_length, rest + length);
	client->api_key = xstrdup(api_key);
	if (endpoint_parse(client->authority, secure ? "443" : "80", &client->endpoint, err) < 0)
		return NULL;
	client->tls = secure ? tls_client_context(ca_file, err) : NULL;
	return secure && !client->tls ? NULL : take(client);
}

struct client *client_over(client_connector *connect, void *context, const char *api_key)
{
	struct client *client = xzalloc(sizeof(*client));
	*client = (struct client){
		.authority = xstrdup("localhost"),
		.root = xstrdup(""),
		.api_key = xstrdup(api_key),
		.connect = connect,
		.context = context,
	};
	return client;
}

void client_free(struct client *client)
{
	if (!client)
		return;
	tls_context_free(client->tls);
	free(client->authority);
	free(client->root);
	free(client->api_key);
	free(client);
}

const char *client_api_key(const struct client *client)
{
	return client->api_key;
}

struct path client_url(const struct client *client)
{
	return path_of("%s://%s%s", client->tls ? "https" : "http", client->authority,
		       client->root);
}

void client_response_clear(struct client_response *response)
{
	websocket_free(take(response->socket));
	stream_free(take(response->stream));
	h1_head_clear(&response->head);
}

int client_read_json(struct client_response *response, json_t **json, struct error *err)
{
	scoped(buffer) body = { 0 };
	if (http_read_all(response->stream, &response->head.body, REPLY_MAX, &body,
			  deadline_in(REPLY_TIMEOUT), err) < 0)
		return -1;
	*json = body.len ? json_parse(buffer_bytes(&body), err) : json_object();
	if (*json)
		return 0;
	return error_wrap(err, "the reply is not Airlock's");
}

/* Management errors list their details; those of streams have them as an object. */
static const char *detail_of(const json_t *problem, const char *key)
{
	const json_t *details = json_object_get(problem, "details");
	for (size_t i = 0; i < json_array_size(details); i++)
		if (text_equal(json_get_text(json_array_get(details, i), "key"), key))
			return json_get_text(json_array_get(details, i), "value");
	return json_get_text(details, key);
}

static int explain_refusal(const char *path, struct client_response *response, struct error *err)
{
	int status = response->head.status;
	json_auto_t *body = NULL;
	client_read_json(response, &body, err);
	const json_t *nested = json_object_get(body, "error"), *problem = nested ? nested : body;
	const char *message = json_get_text(problem, "message");
	enum error_kind kind = ERR_INVALID;
	if (status == 401)
		kind = ERR_UNAUTHORIZED;
	else if (status == 404)
		kind = ERR_NOT_FOUND;
	else if (status == 409 && json_get_bool(problem, "retryable"))
		kind = ERR_BUSY;
	else if (status == 409)
		kind = detail_of(problem, "wake") ? ERR_UNAVAILABLE : ERR_CONFLICT;
	else if (status >= 502 && status <= 504)
		kind = ERR_UNAVAILABLE;
	if (!message)
		return error_set(err, kind, "the server answered %d", status);
	error_set(err, kind, "%s", message);
	if (detail_of(problem, "id")) /* of what is in the way */
		error_add_detail(err, "id", "%s", detail_of(problem, "id"));
	const char *sandbox = text_after(path, "/v1/sandboxes/"),
		   *state = detail_of(problem, "state");
	if (sandbox && state && text_equal(detail_of(problem, "reason"), "sandbox_not_running")) {
		error_add_detail(err, "sandbox_id", "%.*s", (int)strcspn(sandbox, "/:?"), sandbox);
		error_add_detail(err, "state", "%s", state);
		if (detail_of(problem, "state_reason"))
			error_add_detail(err, "state_reason", "%s",
					 detail_of(problem, "state_reason"));
	}
	return -1;
}

int client_open(struct client *client, const struct client_request *request,
		struct client_response *response, struct error *err)
{
	const char *token = request->token ? request->token : client->api_key;
	auto_free char *target = xformat("%s%s", client->root, request->path),
		       *bearer = xformat("Bearer %s", token);
	if (!is_header_word(target) || !is_header_word(token) ||
	    (request->last_event_id && !is_header_word(request->last_event_id)))
		return error_set(err, ERR_INVALID,
				 "an id or token holds a blank or a control character");
	scoped(buffer) fields = { 0 }, json = { 0 };
	h1_put_field(&fields, "Authorization", bearer);
	h1_put_field(&fields, "User-Agent", "airlock/" AIRLOCK_VERSION);
	if (request->wait)
		h1_put_field(&fields, "Prefer", "wait=60");
	if (request->last_event_id)
		h1_put_field(&fields, "Last-Event-ID", request->last_event_id);
	if (request->if_match)
		h1_put_field(&fields, "If-Match", request->if_match);
	if (request->idempotency_key)
		h1_put_field(&fields, "Idempotency-Key", request->idempotency_key);
	if (request->socket_key)
		buffer_printf(&fields,
			      "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: "
			      "13\r\nSec-WebSocket-Key: %s\r\n",
			      request->socket_key);
	if (request->json)
		json_write(request->json, &json);
	struct http_request message = {
		.method = request->method,
		.target = target,
		.host = client->authority,
		.fields = buffer_bytes(&fields),
		.content_type = request->json                         ? "application/json"
				: request->raw.at || request->produce ? "application/octet-stream"
								      : NULL,
		.body = request->json ? buffer_bytes(&json) : request->raw,
		.produce = request->produce,
		.context = request->context,
	};
	int64_t timeout = request->timeout ? request->timeout : REPLY_TIMEOUT;
	response->stream =
		client->connect ? client->connect(client->context, err)
				: tcp_connect(&client->endpoint,
					      deadline_in(lesser(timeout, CONNECT_TIMEOUT)), err);
	if (!response->stream ||
	    (client->tls &&
	     tls_connect(response->stream, client->tls, client->endpoint.host, err) < 0) ||
	    http_ask(response->stream, &message, &response->head, deadline_in(timeout), err) < 0)
		return -1;
	if (response->head.status < 300)
		return 0;
	return explain_refusal(request->path, response, err);
}

static int next_of_body(void *context, struct bytes *piece, struct error *err)
{
	struct client_response *response = context;
	if (fiber_interrupted())
		return error_set(err, ERR_UNAVAILABLE, "interrupted");
	if (http_read_some(response->stream, &response->head.body, piece,
			   deadline_in(BODY_SILENCE_TIMEOUT), err) < 0)
		return error_wrap(err, "the transfer broke off");
	return 0;
}

struct byte_source client_body(struct client_response *response)
{
	return (struct byte_source){ next_of_body, response };
}

int client_open_socket(struct client *client, const char *path, const char *token,
		       struct client_response *response, struct error *err)
{
	uint8_t nonce[16];
	scoped(buffer) key = { 0 };
	random_fill(nonce, sizeof(nonce));
	base64_encode(bytes_of(nonce, sizeof(nonce)), &key);
	if (!text_after(path, "/") || !token)
		return error_foreign_reply(err);
	if (client_open(client,
			&(struct client_request){ "GET", path, .token = token,
						  .socket_key = buffer_text(&key) },
			response, err) < 0)
		return -1;
	if (response->head.status != 101 ||
	    !websocket_is_accepted(buffer_text(&key), &response->head))
		return error_set(err, ERR_INTERNAL,
				 "something between us and the server lets no WebSocket through");
	response->socket = websocket_new(response->stream, true);
	return 0;
}

bool client_may_retry(const struct error *err)
{
	return err->kind == ERR_BUSY || err->kind == ERR_UNAVAILABLE || err->kind == ERR_TIMEOUT;
}

int client_call(struct client *client, const struct client_request *request, json_t **reply,
		struct error *err)
{
	scoped(client_response) response = { 0 };
	json_auto_t *unwanted = NULL;
	if (client_open(client, request, &response, err) < 0)
		return -1;
	return client_read_json(&response, reply ? reply : &unwanted, err);
}

int client_list(struct client *client, const char *path, json_t **items, struct error *err)
{
	*items = json_array();
	scoped(buffer) target = { 0 };
	char joint = strchr(path, '?') ? '&' : '?';
	buffer_printf(&target, "%s%climit=1000", path, joint);
	for (;;) {
		json_auto_t *page = NULL;
		if (client_call(client, &(struct client_request){ "GET", buffer_text(&target) },
				&page, err) < 0)
			return -1;
		json_array_extend(*items, json_object_get(page, "data"));
		const char *cursor = json_get_text(page, "next_cursor");
		if (!cursor)
			return 0;
		buffer_clear(&target);
		buffer_printf(&target, "%s%climit=1000&cursor=", path, joint);
		url_encode(cursor, &target);
	}
}

int client_await(struct client *client, const char *id, struct error *err)
{
	if (!id_valid(id, "op_"))
		return error_foreign_reply(err);
	struct path path = path_of("/v1/operations/%s", id);
	for (;; fiber_sleep(100)) {
		json_auto_t *operation = NULL;
		if (client_call(client, &(struct client_request){ "GET", path.text, .wait = true },
				&operation, err) < 0)
			return -1;
		const char *state = json_get_text(operation, "state");
		const char *why =
			json_get_text(json_object_get(operation, "terminal_error"), "message");
		if (text_equal(state, "succeeded"))
			return 0;
		if (!text_equal(state, "queued") && !text_equal(state, "running"))
			return error_set(err, ERR_PRECONDITION, "%s",
					 why ? why : "the operation failed");
	}
}

int client_operate(struct client *client, const struct client_request *request,
		   struct id *sandbox_id, struct error *err)
{
	json_auto_t *accepted = NULL;
	if (client_call(client, request, &accepted, err) < 0)
		return -1;
	const char *sandbox = json_get_text(accepted, "sandbox_id"),
		   *operation = json_get_text(accepted, "operation_id");
	if (!id_valid(sandbox, "sbx_") || !id_valid(operation, "op_"))
		return error_foreign_reply(err);
	text_copy(sandbox_id->text, sandbox);
	return client_await(client, operation, err);
}
