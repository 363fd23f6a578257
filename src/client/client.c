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
	bool is_secure = text_after(url, "https://");
	const char *rest = text_after(url, is_secure ? "https://" : "http://");
	if (!rest || !is_header_word(url)) {
		error_set(err, ERR_INVALID, "'%s' is not an http:// or https:// URL", url);
		return NULL;
	}
	if (!is_header_word(api_key)) {
		error_set(err, ERR_INVALID, "the API key holds a blank or a control character");
		return NULL;
	}

	size_t length = strcspn(rest, "/");
	const char *root = rest + length;
	size_t root_length = strlen(root);
	if (root_length && root[root_length - 1] == '/')
		root_length--;
	owned(client) client = xzalloc(sizeof(*client));
	client->authority = xformat("%.*s", (int)length, rest);
	client->root = xformat("%.*s", (int)root_length, root);
	client->api_key = xstrdup(api_key);
	if (endpoint_parse(client->authority, is_secure ? "443" : "80", &client->endpoint, err) < 0)
		return NULL;
	if (is_secure) {
		client->tls = tls_client_context(ca_file, err);
		if (!client->tls)
			return NULL;
	}
	return take(client);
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
	if (!*json)
		return error_wrap(err, "the reply is not Airlock's");
	return 0;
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

static enum error_kind kind_of_status(int status, const json_t *problem)
{
	if (status == 401)
		return ERR_UNAUTHORIZED;
	if (status == 404)
		return ERR_NOT_FOUND;
	if (status == 409 && json_get_bool(problem, "retryable"))
		return ERR_BUSY;
	if (status == 409)
		return detail_of(problem, "wake") ? ERR_UNAVAILABLE : ERR_CONFLICT;
	if (status >= 502 && status <= 504)
		return ERR_UNAVAILABLE;
	return ERR_INVALID;
}

/* Keeps the details that callers act on: the id of what is in the way, and the state of a sandbox
 * that is not running. */
static void copy_details(const char *path, const json_t *problem, struct error *err)
{
	const char *id = detail_of(problem, "id");
	if (id)
		error_add_detail(err, "id", "%s", id);

	const char *sandbox = text_after(path, "/v1/sandboxes/");
	const char *state = detail_of(problem, "state");
	if (!sandbox || !state || !text_equal(detail_of(problem, "reason"), "sandbox_not_running"))
		return;
	error_add_detail(err, "sandbox_id", "%.*s", (int)strcspn(sandbox, "/:?"), sandbox);
	error_add_detail(err, "state", "%s", state);
	const char *state_reason = detail_of(problem, "state_reason");
	if (state_reason)
		error_add_detail(err, "state_reason", "%s", state_reason);
}

static void add_advice_on_full_disk(const char *path, const json_t *problem, struct error *err)
{
	const char *sandbox = text_after(path, "/v1/sandboxes/");
	if (sandbox && text_equal(detail_of(problem, "reason"), "disk_full"))
		error_set(err, err->kind, "%s; for more: airlock resize --disk SIZE %.*s",
			  err->text, (int)strcspn(sandbox, "/:?"), sandbox);
}

static int error_from_response(const char *path, struct client_response *response,
			       struct error *err)
{
	int status = response->head.status;
	json_auto_t *body = NULL;
	client_read_json(response, &body, err);
	const json_t *nested = json_object_get(body, "error");
	const json_t *problem = nested ? nested : body;
	const char *message = json_get_text(problem, "message");
	enum error_kind kind = kind_of_status(status, problem);
	if (!message)
		return error_set(err, kind, "the server answered %d", status);
	error_set(err, kind, "%s", message);
	add_advice_on_full_disk(path, problem, err);
	copy_details(path, problem, err);
	return -1;
}

static void put_fields(const struct client_request *request, const char *token,
		       struct buffer *fields)
{
	auto_free char *bearer = xformat("Bearer %s", token);
	h1_put_field(fields, "Authorization", bearer);
	h1_put_field(fields, "User-Agent", "airlock/" AIRLOCK_VERSION);
	if (request->wait)
		h1_put_field(fields, "Prefer", "wait=60");
	if (request->last_event_id)
		h1_put_field(fields, "Last-Event-ID", request->last_event_id);
	if (request->if_match)
		h1_put_field(fields, "If-Match", request->if_match);
	if (request->idempotency_key)
		h1_put_field(fields, "Idempotency-Key", request->idempotency_key);
	if (request->socket_key) {
		h1_put_field(fields, "Connection", "Upgrade");
		h1_put_field(fields, "Upgrade", "websocket");
		h1_put_field(fields, "Sec-WebSocket-Version", "13");
		h1_put_field(fields, "Sec-WebSocket-Key", request->socket_key);
	}
}

static const char *content_type_of(const struct client_request *request)
{
	if (request->json)
		return "application/json";
	if (request->raw.at || request->produce)
		return "application/octet-stream";
	return NULL;
}

static struct stream *dial(struct client *client, int64_t timeout, struct error *err)
{
	if (client->connect)
		return client->connect(client->context, err);
	owned(stream) stream =
		tcp_connect(&client->endpoint, deadline_in(lesser(timeout, CONNECT_TIMEOUT)), err);
	if (!stream)
		return NULL;
	if (client->tls && tls_connect(stream, client->tls, client->endpoint.host, err) < 0)
		return NULL;
	return take(stream);
}

int client_open(struct client *client, const struct client_request *request,
		struct client_response *response, struct error *err)
{
	const char *token = request->token ? request->token : client->api_key;
	auto_free char *target = xformat("%s%s", client->root, request->path);
	if (!is_header_word(target) || !is_header_word(token) ||
	    (request->last_event_id && !is_header_word(request->last_event_id)))
		return error_set(err, ERR_INVALID,
				 "an id or token holds a blank or a control character");

	scoped(buffer) fields = { 0 }, json = { 0 };
	put_fields(request, token, &fields);
	if (request->json)
		json_write(request->json, &json);
	struct http_request message = {
		.method = request->method,
		.target = target,
		.host = client->authority,
		.fields = buffer_bytes(&fields),
		.content_type = content_type_of(request),
		.body = request->json ? buffer_bytes(&json) : request->raw,
		.produce = request->produce,
		.context = request->context,
	};

	int64_t timeout = request->timeout ? request->timeout : REPLY_TIMEOUT;
	response->stream = dial(client, timeout, err);
	if (!response->stream ||
	    http_ask(response->stream, &message, &response->head, deadline_in(timeout), err) < 0)
		return -1;
	if (response->head.status >= 300)
		return error_from_response(request->path, response, err);
	return 0;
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
	struct client_request request = { "GET", path, .token = token,
					  .socket_key = buffer_text(&key) };
	if (client_open(client, &request, response, err) < 0)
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

int client_get(struct client *client, const char *path, json_t **reply, struct error *err)
{
	struct client_request request = { "GET", path };
	return client_call(client, &request, reply, err);
}

int client_post(struct client *client, const char *path, json_t *body, json_t **reply,
		struct error *err)
{
	struct client_request request = { "POST", path, body };
	return client_call(client, &request, reply, err);
}

int client_delete(struct client *client, const char *path, struct error *err)
{
	struct client_request request = { "DELETE", path };
	return client_call(client, &request, NULL, err);
}

int client_list(struct client *client, const char *path, json_t **items, struct error *err)
{
	*items = json_array();
	scoped(buffer) target = { 0 };
	char separator = strchr(path, '?') ? '&' : '?';
	buffer_printf(&target, "%s%climit=1000", path, separator);
	for (;;) {
		json_auto_t *page = NULL;
		if (client_get(client, buffer_text(&target), &page, err) < 0)
			return -1;
		json_array_extend(*items, json_object_get(page, "data"));
		const char *cursor = json_get_text(page, "next_cursor");
		if (!cursor)
			return 0;
		buffer_clear(&target);
		buffer_printf(&target, "%s%climit=1000&cursor=", path, separator);
		url_encode(cursor, &target);
	}
}

int client_await(struct client *client, const char *id, struct error *err)
{
	if (!id_valid(id, "op_"))
		return error_foreign_reply(err);
	struct path path = path_of("/v1/operations/%s", id);
	struct client_request request = { "GET", path.text, .wait = true };
	for (;;) {
		json_auto_t *operation = NULL;
		if (client_call(client, &request, &operation, err) < 0)
			return -1;
		const char *state = json_get_text(operation, "state");
		const char *why =
			json_get_text(json_object_get(operation, "terminal_error"), "message");
		if (text_equal(state, "succeeded"))
			return 0;
		if (!text_equal(state, "queued") && !text_equal(state, "running"))
			return error_set(err, ERR_PRECONDITION, "%s",
					 why ? why : "the operation failed");
		fiber_sleep(100);
	}
}

int client_operate(struct client *client, const struct client_request *request,
		   struct id *sandbox_id, struct error *err)
{
	json_auto_t *accepted = NULL;
	if (client_call(client, request, &accepted, err) < 0)
		return -1;
	const char *sandbox = json_get_text(accepted, "sandbox_id");
	const char *operation = json_get_text(accepted, "operation_id");
	if (!id_valid(sandbox, "sbx_") || !id_valid(operation, "op_"))
		return error_foreign_reply(err);
	text_copy(sandbox_id->text, sandbox);
	return client_await(client, operation, err);
}
