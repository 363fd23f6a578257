/* Requests for a guest's ports, on E2B's terms. */
#include "api/e2b/envd.h"
#include "api/e2b/handlers.h"
#include "api/ingress/forward.h"
#include "api/relay/relay.h"
#include "base/alloc.h"
#include "control/sessions/port_access.h"
#include "control/sessions/ports.h"
#include "control/sessions/sandbox_tokens.h"

#define TRAFFIC_FIELD "e2b-traffic-access-token"
#define SERVER_START_WAIT SECONDS(3) /* E2B's proxy also tries again */

enum token_check { TOKEN_CHECK_FAILED = -1, LACKS_TOKEN, HAS_TOKEN };

/* A good token for the call's sandbox makes its key the caller. */
static enum token_check check_token(struct e2b_call *call, const char *field,
				    enum sandbox_token_kind kind, struct error *err)
{
	struct caller caller;
	struct id sandbox_id;
	if (sandbox_tokens_authenticate(call->services->sandbox_tokens, kind,
					h1_get(call->head, field), &caller, &sandbox_id, err) < 0)
		return err->kind == ERR_UNAVAILABLE ? TOKEN_CHECK_FAILED : LACKS_TOKEN;
	if (!text_equal(sandbox_id.text, call->sandbox_id.text))
		return LACKS_TOKEN;
	call->caller = caller;
	return HAS_TOKEN;
}

static bool is_health_check(const char *target)
{
	return text_equal(target, "/health");
}

static bool manages_contexts(const char *target)
{
	const char *context = text_after(target, "/contexts/");
	return text_equal(target, "/contexts") ||
	       text_made_of(context, LETTERS DIGITS "-_/", 1, SIZE_MAX);
}

/* Every public URL shows a sandbox's id, so the interpreter asks for more. The newer SDKs send the
 * access token only to run code; with their calls on contexts they send the traffic token. */
static int admit_to_interpreter(uint16_t port, const char *target, bool has_traffic_token,
				struct error *err)
{
	if (is_health_check(target))
		return 0;
	if (!manages_contexts(target))
		return error_set(err, ERR_FORBIDDEN,
				 "port %d needs the sandbox's access token in X-Access-Token",
				 port);
	if (!has_traffic_token)
		return error_set(
			err, ERR_FORBIDDEN,
			"contexts need the sandbox's access token in X-Access-Token or its "
			"traffic token in " TRAFFIC_FIELD "; connecting to it gives both");
	return 0;
}

static int admit_other_client(struct e2b_call *call, uint16_t port, struct error *err)
{
	enum token_check traffic = check_token(call, TRAFFIC_FIELD, TOKEN_FOR_PORTS, err);
	if (traffic == TOKEN_CHECK_FAILED)
		return -1;
	if (!port_runs_code(port))
		return 0;
	return admit_to_interpreter(port, call->head->target, traffic == HAS_TOKEN, err);
}

static char *encoded_variables(const struct sandbox *sandbox)
{
	json_auto_t *variables = envd_environment(sandbox);
	scoped(buffer) json = { 0 }, encoded = { 0 };
	json_write(variables, &json);
	base64_encode(buffer_bytes(&json), &encoded);
	return xstrdup(buffer_text(&encoded));
}

static char *shown_host(const struct e2b_call *call, const json_t *options, uint16_t port)
{
	const char *mask = json_get_text(options, "maskRequestHost");
	struct path domain;
	if (!mask)
		return xformat("%u-%s.%s", port, id_digits(call->sandbox_id.text).text,
			       e2b_domain(call, &domain));
	scoped(buffer) host = { 0 };
	struct bytes rest = bytes_of_text(mask);
	for (struct bytes before; bytes_split_at(&rest, "${PORT}", &before);
	     buffer_printf(&host, "%u", port))
		buffer_add(&host, before);
	buffer_add(&host, rest);
	return xstrdup(buffer_text(&host));
}

static bool speaks_tls(const json_t *options, uint16_t port)
{
	const json_t *ports = json_object_get(options, "httpsPorts");
	for (size_t i = 0; i < json_array_size(ports); i++)
		if (json_integer_value(json_array_get(ports, i)) == port)
			return true;
	return false;
}

static int forward(struct e2b_call *call, uint16_t port, bool is_named_by_host, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	scoped(port_defaults) ports = { 0 };
	if (ports_describe(call->services->sessions, call->sandbox_id.text, &sandbox, &ports, err) <
	    0)
		return -1;
	if (!e2b_state(&sandbox))
		return error_set(err, ERR_NOT_FOUND, SANDBOX_GONE);
	enum token_check access = check_token(call, "X-Access-Token", TOKEN_FOR_EVERYTHING, err);
	if (access == TOKEN_CHECK_FAILED)
		return -1;
	bool is_owner = access == HAS_TOKEN;
	if (!is_owner && admit_other_client(call, port, err) < 0)
		return -1;

	const json_t *options = ports.proxy_options;
	auto_free char *host = shown_host(call, options, port);
	auto_free char *variables = NULL;
	if (is_owner && port_runs_code(port))
		variables = encoded_variables(&sandbox);

	struct forwarding how = {
		.grant = { .port = port, .is_health_check = is_health_check(call->head->target) },
		.target = call->head->target,
		.prefix = is_named_by_host ? NULL : "", /* the API's origin must be kept apart */
		.speaks_tls = speaks_tls(options, port),
		.host = !is_named_by_host || json_get_text(options, "maskRequestHost") ? host
										       : NULL,
		.variables = variables,
		.patience_ms = SERVER_START_WAIT,
		.login_is_ours = call->is_named_by_login,
	};
	text_copy(how.grant.sandbox_id, sandbox.id);
	text_copy(how.grant.key_id, call->caller.key_id);
	return forward_call(call->http, call->services->connections, &how, err);
}

void traffic_serve(struct e2b_call *call, uint16_t port, bool is_named_by_host)
{
	struct error err;
	struct relay *relay = call->services->relay;
	enum relayed relayed =
		relay->ops->to_sandbox(relay, call->http, call->sandbox_id.text, &err);
	if (relayed == RELAYED)
		return;
	if (relayed == SERVE_HERE && forward(call, port, is_named_by_host, &err) == 0)
		return;

	if (err.kind == ERR_UNAUTHORIZED)
		e2b_reply_status(call, 403,
				 h1_get(call->head, TRAFFIC_FIELD)
					 ? "Sandbox is secured with traffic access token. Provided "
					   "token in header '" TRAFFIC_FIELD "' is invalid"
					 : "Sandbox is secured with traffic access token. Token "
					   "header '" TRAFFIC_FIELD "' is missing");
	else if (err.kind == ERR_UPSTREAM)
		e2b_reply_unreachable(
			call,
			path_of("The sandbox is running but port is not open: %s", err.text).text);
	else
		e2b_reply_absence(call, &err);
}
