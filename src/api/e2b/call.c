#include "api/e2b/call.h"

#include "api/ingress/names.h"
#include "control/common/error_codes.h"
#include "control/common/limits.h"
#include "control/sandboxes/sandboxes.h"
#include "http/url.h"

#define BODY_MAX MIB(2)

void e2b_call_clear(struct e2b_call *call)
{
	router_clear(&call->router);
	buffer_clear(&call->user);
	json_decref(call->body);
}

const char *e2b_param(const struct e2b_call *call, size_t index)
{
	return router_param(&call->router, index);
}

int e2b_check_members(const json_t *object, const char *const *known, struct error *err)
{
	const char *name;
	json_t *value;
	json_object_foreach((json_t *)object, name, value) {
		/* An empty `mcp` still asks for the gateway. */
		bool is_empty = json_is_null(value) || json_is_false(value) ||
				(json_is_array(value) && !json_array_size(value)) ||
				(json_is_object(value) && !json_object_size(value) &&
				 !text_equal(name, "mcp"));
		if (!is_empty && !text_among(name, known))
			return error_set(err, ERR_INVALID, "Airlock does not support %.100s", name);
	}
	return 0;
}

int e2b_read_body(struct e2b_call *call, const char *const *known, struct error *err)
{
	call->body = h1_body_done(&call->head->body) ? json_object()
						     : api_read_object(call->http, BODY_MAX, err);
	http_call_drop_body(call->http);
	if (!call->body)
		return -1;
	return e2b_check_members(call->body, known, err);
}

int e2b_query_number(const struct e2b_call *call, const char *name, int64_t *number,
		     struct error *err)
{
	scoped(buffer) text = { 0 };
	uint64_t value;
	int found = query_get(call->query, name, &text, err);
	if (found <= 0)
		return found;
	if (!text_to_u64(buffer_text(&text), &value) || value > INT64_MAX)
		return error_set(err, ERR_INVALID, "%s must be a whole number", name);
	*number = (int64_t)value;
	return 0;
}

/* E2B's sandboxes may be smaller than our smallest. */
int e2b_read_memory(const json_t *body, int64_t *mib, struct error *err)
{
	if (member_int(body, "memoryMB", mib, err) < 0)
		return -1;
	if (*mib > 0)
		*mib = greater(*mib, MEMORY_MIB_MIN);
	return 0;
}

int e2b_check_key(const struct e2b_call *call, struct error *err)
{
	struct api_key key = { 0 };
	if (accounts_get_own_key(call->services->accounts, &call->caller, &key, err) < 0)
		return -1;
	if (key.revoked_at)
		return error_set(err, ERR_UNAUTHORIZED, KEY_REVOKED);
	return 0;
}

int e2b_reply(struct e2b_call *call, int status, json_t *body)
{
	if (body || (status != 202 && status != 204))
		return api_reply_json(call->http, status, body);
	http_reply(call->http, status, NULL, bytes_of("", 0));
	return 0;
}

int e2b_reply_status(struct e2b_call *call, int status, const char *message)
{
	return e2b_reply(call, status,
			 json_pack("{si so}", "code", status, "message", json_text(message)));
}

void e2b_reply_error(struct e2b_call *call, const struct error *err)
{
	bool is_plain_mistake = err->kind == ERR_WRONG_SHAPE || err->kind == ERR_PRECONDITION;
	int status = is_plain_mistake ? 400 : error_status(err);
	if (status == 429 || status == 503)
		http_add_field(call->http, "Retry-After", "2");
	e2b_reply_status(call, status, error_message_for(err, call->request_id));
}

int e2b_refuse_route(struct e2b_call *call, const char *path)
{
	return e2b_reply_status(
		call, 501,
		path_of("Airlock does not support %s %.200s", call->head->method, path).text);
}

void e2b_reply_unreachable(struct e2b_call *call, const char *message)
{
	e2b_reply(call, 502,
		  json_pack("{ss so si}", "sandboxId", id_digits(call->sandbox_id.text).text,
			    "message", json_text(message), "code", 502));
}

void e2b_reply_absence(struct e2b_call *call, const struct error *err)
{
	if (err->kind == ERR_NOT_FOUND || err->kind == ERR_CONFLICT)
		e2b_reply_unreachable(call, SANDBOX_GONE);
	else
		e2b_reply_error(call, err);
}

/* An SDK puts "PORT-ID." before the domain, so with an @ the whole name becomes a login at our
 * address. */
const char *e2b_domain(const struct e2b_call *call, struct path *storage)
{
	struct port_name domain = wildcard_domain_of(call->services->domain);
	const char *host = h1_get(call->head, "Host");
	if (call->client_lacks_dns && text_made_of(host, LETTERS DIGITS ".:[]", 1, 64))
		*storage = path_of("%s@%s", domain.text, host);
	else
		*storage = path_of("%s%s", domain.text, api_port_suffix(call->head));
	return storage->text;
}

const char *e2b_state(const struct sandbox *sandbox)
{
	static const char *const names[SANDBOX_STATE_COUNT] = {
		[SANDBOX_RUNNING] = "running",   [SANDBOX_RESUMING] = "running",
		[SANDBOX_RESTORING] = "running", [SANDBOX_STARTING] = "running",
		[SANDBOX_PAUSING] = "paused",    [SANDBOX_PAUSED] = "paused",
		[SANDBOX_SUSPENDING] = "paused", [SANDBOX_SUSPENDED] = "paused",
		[SANDBOX_STOPPING] = "paused",   [SANDBOX_STOPPED] = "paused",
	};
	return sandbox->kind == SANDBOX_OF_BUILD ? NULL : names[sandbox->state];
}

bool e2b_parse_id(const char *text, const char *prefix, struct id *id)
{
	if (id_valid(text, prefix))
		return text_copy(id->text, text);
	return id_of_digits(prefix, bytes_of_text(text), id);
}

int e2b_refuse_sandbox(const char *name, struct error *err)
{
	return error_set(err, ERR_NOT_FOUND, "The sandbox %.64s was not found", name);
}

int e2b_find_sandbox(struct e2b_call *call, const char *name, struct sandbox *sandbox,
		     struct error *err)
{
	struct id id;
	if (!e2b_parse_id(name, "sbx_", &id))
		return e2b_refuse_sandbox(name, err);
	if (sandboxes_get(call->services->sandboxes, &call->caller, id.text, sandbox, err) < 0) {
		if (err->kind == ERR_NOT_FOUND)
			return e2b_refuse_sandbox(name, err);
		return -1;
	}
	if (!e2b_state(sandbox))
		return e2b_refuse_sandbox(name, err);
	return 0;
}
