#include "api/native/request.h"

#include <strings.h>

#include "api/ingress/rewrite.h"
#include "api/native/route.h"
#include "control/common/error_codes.h"

#define WAIT_MAX_SECONDS 300

void request_clear(struct request *request)
{
	router_clear(&request->router);
	json_decref(request->body);
	json_decref(request->query_values);
}

const char *request_last_param(const struct request *request)
{
	return request->params[*request->params[1] ? 1 : 0];
}

int request_read_body_sized(struct request *request, size_t max, void *out, size_t size,
			    struct error *err)
{
	bool is_absent =
		!h1_get(request->head, "Content-Type") && h1_body_done(&request->head->body);
	request->body = is_absent ? json_object() : api_read_object(request->call, max, err);
	if (max <= BODY_MAX)
		http_call_drop_body(request->call);
	if (!request->body)
		return -1;
	return schema_read_sized(request->route->body.json, request->body, out, size, err);
}

const char *request_find_token(struct request *request, bool only_if_it_looks_ours)
{
	struct secret item;
	for (struct h1_items items = { request->head, "Sec-WebSocket-Protocol" };
	     h1_next_item(&items, item.text, sizeof(item.text));)
		if (holds_our_token(item.text) && h1_is_token(item.text))
			request->subprotocol_token = item;
	const char *token = h1_get(request->head, TOKEN_FIELD);
	token = token ? token : api_bearer(request->head, "Proxy-Authorization");
	if (token || request->subprotocol_token.text[0])
		return token ? token : request->subprotocol_token.text;
	token = api_bearer(request->head, "Authorization");
	return token && (!only_if_it_looks_ours || holds_our_token(token)) ? token : NULL;
}

/* RFC 7240: a preference that is not understood is ignored. */
bool request_wait_deadline(struct request *request, int64_t *deadline)
{
	char item[64];
	uint64_t seconds;
	*deadline = now_ms();
	for (struct h1_items items = { request->head, "Prefer" };
	     h1_next_item(&items, item, sizeof(item));) {
		if (strncasecmp(item, "wait=", 5) != 0 || !text_to_u64(item + 5, &seconds))
			continue;
		seconds = lesser(seconds, WAIT_MAX_SECONDS);
		text_print(item, "wait=%u", (unsigned)seconds);
		http_add_field(request->call, "Preference-Applied", item);
		http_call_interrupt_on_hangup(request->call);
		*deadline += SECONDS(seconds);
		return true;
	}
	return false;
}

int reply_json(struct request *request, int status, json_t *body)
{
	return api_reply_json(request->call, status, body);
}

int reply_ok(struct request *request)
{
	return reply_json(request, 200, json_pack("{sb}", "ok", true));
}

int reply_no_content(struct request *request)
{
	http_reply(request->call, 204, NULL, bytes_of("", 0));
	return 0;
}

void reply_begin_events(struct request *request, int status)
{
	http_add_field(request->call, "Cache-Control", "no-cache");
	http_add_field(request->call, "X-Accel-Buffering", "no");
	http_begin_stream(request->call, status, "text/event-stream");
}

json_t *error_details_object(const struct error *err)
{
	json_t *details = err->detail_count ? json_object() : NULL;
	for (size_t i = 0; i < err->detail_count; i++)
		json_object_set_new(details, err->details[i].key,
				    json_text_or_null(err->details[i].value));
	return details;
}

static json_t *data_plane_error(const struct request *request, const struct error *err,
				const char *message)
{
	const char *code = error_code(err->kind);
	if (err->kind == ERR_TIMEOUT)
		code = "not_ready";
	else if (err->kind == ERR_CAPACITY)
		code = error_code(ERR_UNAVAILABLE);
	return json_pack("{s{ss so ss sb so*}}", "error", "code", code, "message",
			 json_text_or_null(message), "request_id", request->id, "retryable",
			 error_retryable(err), "details", error_details_object(err));
}

static json_t *management_error(const struct request *request, const struct error *err,
				const char *message)
{
	json_t *details = json_array();
	for (size_t i = 0; i < err->detail_count; i++)
		json_array_append_new(details,
				      json_pack("{ss so}", "key", err->details[i].key, "value",
						json_text_or_null(err->details[i].value)));
	return json_pack("{ss so ss sb so}", "code", error_code(err->kind), "message",
			 json_text_or_null(message), "request_id", request->id, "retryable",
			 error_retryable(err), "details", details);
}

void reply_error(struct request *request, const struct error *err)
{
	int status = error_status(err);
	const char *message = error_message_for(err, request->id);
	if (status == 401)
		http_add_field(request->call, "WWW-Authenticate", "Bearer");
	if (status == 429 || status == 503)
		http_add_field(request->call, "Retry-After", "2");
	reply_json(request, status,
		   request->data_plane ? data_plane_error(request, err, message)
				       : management_error(request, err, message));
}

/* A browser insists that one of the subprotocols that it offered is chosen. */
struct websocket *reply_with_websocket(struct request *request, struct error *err)
{
	scoped(buffer) accept = { 0 };
	websocket_accept_value(h1_get(request->head, "Sec-WebSocket-Key"), &accept);
	http_add_field(request->call, "Upgrade", "websocket");
	http_add_field(request->call, "Connection", "Upgrade");
	http_add_field(request->call, "Sec-WebSocket-Accept", buffer_text(&accept));
	if (request->subprotocol_token.text[0])
		http_add_field(request->call, "Sec-WebSocket-Protocol",
			       request->subprotocol_token.text);
	struct stream *stream = http_call_switch(request->call, 101, err);
	return stream ? websocket_new(stream, false) : NULL;
}
