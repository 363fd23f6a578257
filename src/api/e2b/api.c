/* Tells E2B's requests from others, and which of its three parts each is for. */
#include "api/e2b/api.h"

#include "api/access_log.h"
#include "api/e2b/handlers.h"
#include "api/ingress/names.h"
#include "api/ingress/rewrite.h"
#include "base/alloc.h"

#define WITHOUT_DNS "/no-dns" /* before every route, for a client that cannot look our names up */

static bool shows_native_token(const struct h1_head *head)
{
	static const char *const fields[] = { TOKEN_FIELD, "Authorization", "Proxy-Authorization",
					      "Sec-WebSocket-Protocol" };
	FOREACH(field, fields)
		if (h1_get(head, *field) && holds_our_token(h1_get(head, *field)))
			return true;
	return false;
}

/* A port's name as the user of Basic authentication: see e2b_domain. */
static bool read_name_in_login(const struct e2b_call *call, struct grant *grant)
{
	const char *encoded = text_after(h1_get(call->head, "Authorization"), "Basic ");
	scoped(buffer) login = { 0 };
	if (!encoded || !base64_decode(bytes_of_text(encoded), &login))
		return false;
	return port_name_parse(buffer_text(&login), call->services->domain, grant);
}

static bool parse_port(const char *digits, uint16_t *port)
{
	uint64_t number = ENVD_PORT;
	if (digits && !text_to_u64(digits, &number))
		return false;
	*port = (uint16_t)number;
	return number && number <= UINT16_MAX;
}

/* Malformed headers name a port of a sandbox that does not exist, and get that answer. */
static bool read_name_in_headers(const struct h1_head *head, struct grant *grant)
{
	const char *name = h1_get(head, "E2b-Sandbox-Id");
	if (!name)
		return false;
	*grant = (struct grant){ .sandbox_id = "unknown", .port = 1 };
	struct id id;
	uint16_t port;
	if (!e2b_parse_id(name, "sbx_", &id) ||
	    !parse_port(h1_get(head, "E2b-Sandbox-Port"), &port))
		return true;
	text_copy(grant->sandbox_id, id.text);
	grant->port = port;
	return true;
}

/* How a request names a port of a sandbox. */
enum naming { NOT_NAMED, BY_HOST, BY_LOGIN, BY_HEADERS };

static enum naming read_name(const struct e2b_call *call, struct grant *grant)
{
	if (port_name_parse(h1_get(call->head, "Host"), call->services->domain, grant))
		return BY_HOST;
	if (read_name_in_login(call, grant))
		return BY_LOGIN;
	if (read_name_in_headers(call->head, grant))
		return BY_HEADERS;
	return NOT_NAMED;
}

static bool is_ours(const struct h1_head *head, enum naming naming, const char *path)
{
	if (text_equal(head->method, "CONNECT"))
		return false;
	if (naming == BY_HOST)
		return port_name_is_bare(h1_get(head, "Host")) && !shows_native_token(head);
	return naming != NOT_NAMED || envd_has_path(path) || management_has_path(path);
}

bool e2b_serve(struct http_call *http, const struct services *services)
{
	scoped(e2b_call) call = { http, http_call_head(http), services,
				  .request_id = http_call_record(http)->id };
	const char *target = call.head->target;
	size_t length = strcspn(target, "?");
	auto_free char *whole_path = xformat("%.*s", (int)length, target);
	call.query = target + length + (target[length] == '?');
	call.client_lacks_dns = text_after(whole_path, WITHOUT_DNS "/");
	const char *path = whole_path + (call.client_lacks_dns ? strlen(WITHOUT_DNS) : 0);

	struct grant grant = { 0 };
	enum naming naming = read_name(&call, &grant);
	if (!is_ours(call.head, naming, path))
		return false;

	bool is_named = naming != NOT_NAMED;
	call.is_named_by_login = naming == BY_LOGIN;
	text_copy(call.sandbox_id.text, is_named ? grant.sandbox_id : "");
	http_add_field(http, "x-request-id", call.request_id);
	bool is_traffic = is_named && grant.port != ENVD_PORT;
	http_call_record(http)->route = is_traffic ? ROUTE_OF_PORTS : NULL;
	/* SDKs send the headers with every call, so those do not make a call envd's. */
	if (is_traffic)
		traffic_serve(&call, grant.port, naming == BY_HOST);
	else if (naming == BY_HOST || naming == BY_LOGIN || !management_has_path(path))
		envd_serve(&call, path);
	else
		management_serve(&call, path);
	access_log_note_caller(http, &call.caller);
	access_log_note_sandbox(http, call.sandbox_id.text);
	return true;
}
