#include "api/ingress/rewrite.h"

#include "base/alloc.h"
#include "control/accounts/accounts.h"
#include "control/sessions/sessions.h"
#include "http/url.h"

#define SUBPROTOCOLS "Sec-WebSocket-Protocol"
#define TOKEN_DIGITS 64

/* Without allow-same-origin the page gets an origin of its own, which matches no other. */
#define APART "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads"

bool holds_our_token(const char *text)
{
	static const char *const prefixes[] = { STREAM_TOKEN_PREFIX, API_KEY_PREFIX };
	FOREACH(prefix, prefixes)
		for (const char *at = text; (at = strstr(at, *prefix)); at++)
			if (strspn(at + strlen(*prefix), LOWER_HEX) >= TOKEN_DIGITS)
				return true;
	return false;
}

static bool holds_token(const struct forwarding *how, const char *text)
{
	scoped(buffer) decoded = { 0 };
	url_decode(bytes_of_text(text), &decoded);
	return holds_our_token(text) || holds_our_token(buffer_text(&decoded)) ||
	       (how->token && strstr(text, how->token));
}

/* RFC 9110, section 7.6.1. The framing is ours, so Connection cannot take the length away. */
static bool ends_at_us(const struct h1_head *head, const char *name)
{
	return text_among_any_case(name,
				   STRINGS("connection", "keep-alive", "proxy-connection", "te",
					   "trailer", "transfer-encoding", "upgrade")) ||
	       (strcasecmp(name, "content-length") != 0 && h1_has_item(head, "Connection", name));
}

static int add_copy(struct envelope *envelope, const char *name, const char *value,
		    struct error *err)
{
	return envelope_add(envelope, name, envelope_keep(envelope, bytes_of_text(value)), err);
}

static int pass_upgrade(const char *protocol, struct envelope *to, struct error *err)
{
	if (envelope_add(to, "Connection", "Upgrade", err) < 0)
		return -1;
	return envelope_add(to, "Upgrade", protocol, err);
}

static int pass_subprotocols(const struct forwarding *how, const struct h1_head *from,
			     struct envelope *to, struct error *err)
{
	scoped(buffer) kept = { 0 };
	char item[1024];
	for (struct h1_items items = { from, SUBPROTOCOLS };
	     h1_next_item(&items, item, sizeof(item));)
		if (!holds_token(how, item))
			buffer_printf(&kept, "%s%s", kept.len ? ", " : "", item);
	if (kept.len)
		return add_copy(to, SUBPROTOCOLS, buffer_text(&kept), err);
	return 0;
}

static bool is_passed_in(const struct forwarding *how, const struct h1_head *from,
			 const struct h1_field *field)
{
	/* A browser's debugger refuses any Origin, and its lists must come unpacked to be
	 * rewritten. */
	if (how->is_cdp && text_among_any_case(field->name, STRINGS("origin", "accept-encoding")))
		return false;
	if (how->login_is_ours && strcasecmp(field->name, "authorization") == 0)
		return false;
	return !ends_at_us(from, field->name) && !holds_token(how, field->name) &&
	       !holds_token(how, field->value) &&
	       !text_among_any_case(field->name,
				    STRINGS("host", "proxy-authorization", TOKEN_FIELD,
					    VARIABLES_FIELD, SUBPROTOCOLS, "x-forwarded-host",
					    "x-forwarded-proto", "x-forwarded-prefix"));
}

int rewrite_request(const struct forwarding *how, const struct h1_head *from, bool by_https,
		    struct envelope *to, struct error *err)
{
	const char *host = h1_get(from, "Host"), *upgrade = h1_get(from, "Upgrade");
	if (how->target[0] != '/')
		return error_set(err, ERR_INVALID, "the request's target must be a path");
	if (holds_token(how, how->target) || (host && holds_token(how, host)) ||
	    holds_token(how, from->method))
		return error_set(err, ERR_INVALID,
				 "send the token in a header: the guest would see it here");
	auto_free char *inner_host = xformat("localhost:%u", how->grant.port);
	to->head.method = from->method;
	to->head.target = how->target;
	to->authority = how->host              ? how->host
			: how->prefix || !host ? envelope_keep(to, bytes_of_text(inner_host))
					       : host;
	to->has_body = !h1_body_done(&from->body);
	for (const struct h1_field *field = from->fields; field < from->fields + from->field_count;
	     field++)
		if (is_passed_in(how, from, field) &&
		    envelope_add(to, field->name, field->value, err) < 0)
			return -1;
	if (pass_subprotocols(how, from, to, err) < 0 ||
	    (host && envelope_add(to, "X-Forwarded-Host", host, err) < 0) ||
	    envelope_add(to, "X-Forwarded-Proto", by_https ? "https" : "http", err) < 0 ||
	    (how->variables && envelope_add(to, VARIABLES_FIELD, how->variables, err) < 0) ||
	    (how->prefix && *how->prefix &&
	     envelope_add(to, "X-Forwarded-Prefix", how->prefix, err) < 0))
		return -1;
	/* After any other upgrade the client would go on showing its token, and we could not see
	 * it. */
	bool upgrades =
		upgrade && strcasecmp(upgrade, "websocket") == 0 && !to->has_body && !from->is_1_0;
	if (upgrades)
		return pass_upgrade("websocket", to, err);
	return 0;
}

/* These would speak for the API's whole origin. */
static bool binds_the_origin(const char *name)
{
	return text_among_any_case(name, STRINGS("service-worker-allowed", "nel", "report-to",
						 "reporting-endpoints", "www-authenticate",
						 "accept-ch", "set-login"));
}

/* And these for more than this port's own. */
static bool binds_the_host(const char *name)
{
	return text_among_any_case(
		name, STRINGS("alt-svc", "clear-site-data", "strict-transport-security"));
}

/* A Domain would reach other sandboxes. Clients disagree on which of two paths counts. */
static char *confine_cookie(const char *prefix, const char *cookie)
{
	auto_free char *copy = xstrdup(cookie);
	char *rest = copy;
	scoped(buffer) kept = { 0 };
	buffer_add_text(&kept, strsep(&rest, ";"));
	for (const char *attribute; (attribute = strsep(&rest, ";"));) {
		const char *name = attribute + strspn(attribute, " \t");
		if (strncasecmp(name, "domain", 6) != 0 &&
		    (!prefix || strncasecmp(name, "path", 4) != 0))
			buffer_printf(&kept, ";%s", attribute);
	}
	return xformat("%s%s%s", buffer_text(&kept), prefix ? "; Path=" : "", prefix ? prefix : "");
}

/* NULL if it leads elsewhere. */
static char *confine_location(const struct forwarding *how, const char *location)
{
	auto_free char *own = xformat("http://localhost:%u", how->grant.port);
	const char *path = text_after(location, own) ? location + strlen(own) : location;
	return path[0] == '/' && path[1] != '/' ? xformat("%s%s", how->prefix, path) : NULL;
}

static int confine(const struct forwarding *how, struct envelope *reply, struct error *err)
{
	envelope_remove_if(reply, binds_the_host);
	FOREACH_FIELD(field, reply) {
		auto_free char *value = NULL;
		if (strcasecmp(field->name, "set-cookie") == 0)
			value = confine_cookie(how->prefix, field->value);
		else if (how->prefix && strcasecmp(field->name, "location") == 0)
			value = confine_location(how, field->value);
		if (value)
			field->value = envelope_keep(reply, bytes_of_text(value));
	}
	if (!how->prefix)
		return 0;
	envelope_remove_if(reply, binds_the_origin);
	return envelope_add(reply, "Content-Security-Policy", APART, err);
}

int rewrite_reply(const struct forwarding *how, const struct h1_head *request,
		  struct envelope *reply, struct error *err)
{
	const struct h1_head original = reply->head;
	for (size_t i = 0; i < original.field_count; i++)
		if (ends_at_us(&original, original.fields[i].name))
			envelope_remove(reply, original.fields[i].name);
	if (confine(how, reply, err) < 0)
		return -1;
	if (reply->head.status != 101)
		return 0;
	/* A browser insists that one of the subprotocols that it offered is chosen. */
	if (how->token && !h1_get(&reply->head, SUBPROTOCOLS) &&
	    h1_has_item(request, SUBPROTOCOLS, how->token) &&
	    envelope_add(reply, SUBPROTOCOLS, how->token, err) < 0)
		return -1;
	return pass_upgrade("websocket", reply, err);
}

static void replace_all(struct bytes text, const char *old, const char *new, struct buffer *out)
{
	for (struct bytes before; bytes_split_at(&text, old, &before); buffer_add_text(out, new))
		buffer_add(out, before);
	buffer_add(out, text);
}

void rewrite_debugger_urls(const struct forwarding *how, const char *host, bool by_https,
			   struct bytes json, struct buffer *out)
{
	static const char *const joints[] = { "://", "=" };
	host = text_made_of(host, LETTERS DIGITS ".-:[]", 1, 300) ? host : "localhost";
	buffer_add(out, json);
	FOREACH(joint, joints) {
		auto_free char *old = xformat("ws%slocalhost:%u", *joint, how->grant.port),
			       *new = xformat("%s%s%s%s", by_https ? "wss" : "ws", *joint, host,
					      how->prefix);
		scoped(buffer) before = *out;
		*out = (struct buffer){ 0 };
		replace_all(buffer_bytes(&before), old, new, out);
	}
}
