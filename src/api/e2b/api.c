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
	return encoded && base64_decode(bytes_of_text(encoded), &login) &&
	       port_name_parse(buffer_text(&login), call->services->domain, grant);
}

static bool read_pair(const struct h1_head *head, struct grant *grant)
{
	const char *name = h1_get(head, "E2b-Sandbox-Id"),
		   *digits = h1_get(head, "E2b-Sandbox-Port");
	struct id id;
	uint64_t port = ENVD_PORT;
	if (!name)
		return false;
	bool is_good = e2b_parse_id(name, "sbx_", &id) && (!digits || text_to_u64(digits, &port)) &&
		       port && port <= UINT16_MAX;
	*grant = (struct grant){ .port = is_good ? (uint16_t)port : 1 };
	text_copy(grant->sandbox_id, is_good ? id.text : "unknown");
	return true;
}

bool e2b_serve(struct http_call *http, const struct services *services)
{
	scoped(e2b_call) call = { http, http_call_head(http), services,
				  .request_id = http_call_record(http)->id };
	const char *target = call.head->target, *host = h1_get(call.head, "Host");
	size_t length = strcspn(target, "?");
	auto_free char *whole_path = xformat("%.*s", (int)length, target);
	call.query = target + length + (target[length] == '?');
	call.client_lacks_dns = text_after(whole_path, WITHOUT_DNS "/");
	const char *path = whole_path + (call.client_lacks_dns ? strlen(WITHOUT_DNS) : 0);

	struct grant grant = { 0 };
	bool by_host = port_name_parse(host, services->domain, &grant);
	if (text_equal(call.head->method, "CONNECT") ||
	    (by_host && (!port_name_is_bare(host) || shows_native_token(call.head))))
		return false;
	call.is_named_by_login = !by_host && read_name_in_login(&call, &grant);
	bool is_named = by_host || call.is_named_by_login || read_pair(call.head, &grant);
	if (!is_named && !envd_has_path(path) && !management_has_path(path))
		return false;

	text_copy(call.sandbox_id.text, is_named ? grant.sandbox_id : "");
	http_add_field(http, "x-request-id", call.request_id);
	bool is_traffic = is_named && grant.port != ENVD_PORT;
	http_call_record(http)->route = is_traffic ? ROUTE_OF_PORTS : NULL;
	/* SDKs send the pair with every call, so it does not make one envd's. */
	if (is_traffic)
		traffic_serve(&call, grant.port, by_host);
	else if (by_host || call.is_named_by_login || !management_has_path(path))
		envd_serve(&call, path);
	else
		management_serve(&call, path);
	access_log_note_caller(http, &call.caller);
	access_log_note_sandbox(http, call.sandbox_id.text);
	return true;
}
