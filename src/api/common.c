#include "api/common.h"

#include <stdlib.h>
#include <strings.h>

#include "base/fiber.h"
#include "base/log.h"

#define JSON_VALUES_MAX 16384
#define LONG_JSON_BYTES KIB(64)

struct parsing {
	struct bytes text;
	json_t **value;
};

static int parse(void *arg, struct error *err)
{
	const struct parsing *parsing = arg;
	if (json_count_values(parsing->text) > JSON_VALUES_MAX)
		return error_set(err, ERR_TOO_LARGE, "the body holds over %d JSON values",
				 JSON_VALUES_MAX);
	*parsing->value = json_parse(parsing->text, err);
	return *parsing->value ? 0 : -1;
}

json_t *api_parse_object(struct bytes text, struct error *err)
{
	json_auto_t *value = NULL;
	struct parsing parsing = { text, &value };
	if ((text.len > KIB(256) ? fiber_offload(parse, &parsing, err) : parse(&parsing, err)) < 0)
		return NULL;
	if (json_is_object(value))
		return json_incref(value);
	error_set(err, ERR_WRONG_SHAPE, "the body must be a JSON object");
	return NULL;
}

int api_read_json_text(struct http_call *call, size_t max, struct bytes *text, struct error *err)
{
	if (!h1_has_item(http_call_head(call), "Content-Type", "application/json"))
		return error_set(err, ERR_WRONG_MEDIA,
				 "the body's Content-Type must be application/json");
	return http_call_body(call, max, text, err);
}

json_t *api_read_object(struct http_call *call, size_t max, struct error *err)
{
	struct bytes text;
	if (api_read_json_text(call, max, &text, err) < 0)
		return NULL;
	return api_parse_object(text, err);
}

static int add_and_share(const char *piece, size_t size, void *context)
{
	struct buffer *text = context;
	size_t before = text->len;
	buffer_add(text, bytes_of(piece, size));
	if (text->len / LONG_JSON_BYTES != before / LONG_JSON_BYTES)
		fiber_share();
	return 0;
}

void api_write_json(const json_t *value, struct buffer *text)
{
	if (!value) /* only text that is not UTF-8 makes a view fail */
		abort();
	json_dump_callback(value, add_and_share, text, JSON_COMPACT | JSON_ENCODE_ANY);
}

int api_reply_json_text(struct http_call *call, int status, struct bytes text)
{
	http_add_field(call, "Cache-Control", "no-store");
	http_reply(call, status, "application/json", text);
	return 0;
}

int api_reply_json(struct http_call *call, int status, json_t *body)
{
	json_auto_t *owned_body = body;
	scoped(buffer) text = { 0 };
	api_write_json(owned_body, &text);
	return api_reply_json_text(call, status, buffer_bytes(&text));
}

const char *api_bearer(const struct h1_head *head, const char *field)
{
	const char *value = h1_get(head, field);
	if (!value || strncasecmp(value, "Bearer ", 7) != 0 || h1_count(head, field) > 1)
		return NULL;
	return value + 7 + strspn(value + 7, " ");
}

int api_idempotency_key(const struct h1_head *head, const char **key, struct error *err)
{
	*key = h1_get(head, "Idempotency-Key");
	bool good = !*key || (**key && strlen(*key) <= 1024);
	for (const char *at = *key; good && at && *at; at++)
		good = (uint8_t)*at < 0x80;
	if (!good)
		return error_set(err, ERR_INVALID,
				 "Idempotency-Key must be 1 to 1024 printable ASCII characters");
	return 0;
}

const char *api_port_suffix(const struct h1_head *head)
{
	const char *host = h1_get(head, "Host"), *colon = host ? strrchr(host, ':') : NULL;
	return colon && text_made_of(colon + 1, DIGITS, 1, 5) ? colon : "";
}

static const struct {
	int status;
	bool retryable;
} outcomes[ERR_KIND_COUNT] = {
	[ERR_INTERNAL] = { 500, true },      [ERR_INVALID] = { 400, false },
	[ERR_WRONG_SHAPE] = { 422, false },  [ERR_WRONG_MEDIA] = { 415, false },
	[ERR_WRONG_METHOD] = { 405, false }, [ERR_TOO_LARGE] = { 413, false },
	[ERR_STALLED] = { 408, false },      [ERR_UNAUTHORIZED] = { 401, false },
	[ERR_FORBIDDEN] = { 403, false },    [ERR_NOT_FOUND] = { 404, false },
	[ERR_CONFLICT] = { 409, false },     [ERR_BUSY] = { 409, true },
	[ERR_KEY_REUSED] = { 409, false },   [ERR_PRECONDITION] = { 412, false },
	[ERR_RATE_LIMITED] = { 429, true },  [ERR_CAPACITY] = { 503, true },
	[ERR_UNAVAILABLE] = { 503, true },   [ERR_TIMEOUT] = { 503, true },
	[ERR_UPSTREAM] = { 502, true },      [ERR_OUT_OF_RANGE] = { 416, false },
};

bool error_retryable(const struct error *err)
{
	return outcomes[err->kind].retryable;
}

int error_status(const struct error *err)
{
	return outcomes[err->kind].status;
}

const char *error_message_for(const struct error *err, const char *request_id)
{
	if (err->kind != ERR_INTERNAL)
		return err->text;
	log_for_request("error", request_id, "%s", err->text);
	return "internal error; the server's log has the cause under this request's id";
}
