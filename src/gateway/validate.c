#include "gateway/validate.h"

#include "base/text.h"

#define invalid(err, ...) error_set(err, ERR_INVALID, __VA_ARGS__)
#define forbidden(err, ...) error_set(err, ERR_FORBIDDEN, __VA_ARGS__)

struct authority {
	char host[NAME_SIZE];
	bool is_address;
	uint64_t port; /* 0 if none is given */
};

static int read_authority(struct bytes text, struct authority *authority, struct error *err)
{
	*authority = (struct authority){ 0 };
	struct bytes host = text;
	char digits[6];
	if (bytes_split_at(&text, ":", &host) &&
	    (!text_print(digits, "%.*s", (int)text.len, text.at) ||
	     !text_to_u64(digits, &authority->port) || !authority->port ||
	     authority->port > UINT16_MAX))
		return invalid(err, "the request's host has a bad port");
	if (name_normalise(host, authority->host))
		return 0;
	authority->is_address = text_print(authority->host, "%.*s", (int)host.len, host.at) &&
				address_parse(authority->host, &(uint32_t){ 0 });
	if (authority->is_address)
		return 0;
	return invalid(err, "the request's host is neither a full host "
			    "name nor an IPv4 address");
}

/* The places where a request can name its host; empty where it does not. */
static int find_claims(const struct flow *flow, struct envelope *request,
		       struct bytes claims[static 3], struct error *err)
{
	struct h1_head *head = &request->head;
	const char *host = h1_get(head, "Host"),
		   *scheme = flow->is_intercepted ? "https://" : "http://";
	if (h1_count(head, "Host") > 1 || (!host && !request->authority))
		return invalid(err, "a request names its host exactly once");
	claims[0] = bytes_of_text(request->authority ? request->authority : host);
	claims[1] = bytes_of_text(host ? host : request->authority);
	claims[2] = claims[0];

	if (strncasecmp(head->target, scheme, strlen(scheme)) == 0) {
		const char *start = head->target + strlen(scheme),
			   *path = start + strcspn(start, "/?");
		claims[2] = bytes_of(start, (size_t)(path - start));
		/* Without a path, the byte before is copied too, to become its slash. */
		char *target = envelope_keep(request, bytes_of_text(path - (*path != '/')));
		target[0] = '/';
		head->target = target;
	}
	if (*head->target == '/' ||
	    (text_equal(head->target, "*") && text_equal(head->method, "OPTIONS")))
		return 0;
	return invalid(
		err, "the request's target is neither a path nor a URL of its connection's scheme");
}

static int settle_authority(const struct flow *flow, struct envelope *request,
			    struct destination *to, struct error *err)
{
	struct bytes claims[3];
	struct authority first;
	if (find_claims(flow, request, claims, err) < 0 ||
	    read_authority(claims[0], &first, err) < 0)
		return -1;
	if (!flow->is_intercepted && !first.is_address)
		stpcpy(to->name, first.host);

	struct host_text host = destination_host(to);
	FOREACH(claim, claims) {
		struct authority said = first;
		if (!bytes_equal(*claim, claims[0]) && read_authority(*claim, &said, err) < 0)
			return -1;
		if (!text_equal(said.host, host.text) || (said.port && said.port != to->port))
			return forbidden(err,
					 "the request names %.*s, but its connection is to %s:%u",
					 (int)claim->len, claim->at, host.text, to->port);
	}
	char authority[NAME_SIZE + 8];
	char *end = stpcpy(authority, host.text);
	if (first.port)
		text_format(end, 8, ":%u", to->port);
	request->authority = envelope_keep(request, bytes_of_text(authority));
	return 0;
}

static bool is_vital(const char *name)
{
	return text_among_any_case(name, STRINGS("host", "authorization", "content-length",
						 "transfer-encoding", "content-encoding",
						 "sec-websocket-key"));
}

/* RFC 9110, section 7.6.1. False if Connection names a field that we go by. */
static bool remove_hop_fields(struct envelope *envelope)
{
	if (!h1_get(&envelope->head, "Connection"))
		return true;
	const struct h1_head original = envelope->head;
	bool sound = true;
	char name[256];
	for (struct h1_items items = { &original, "Connection" };
	     h1_next_item(&items, name, sizeof(name));) {
		if (is_vital(name))
			sound = false;
		else
			envelope_remove(envelope, name);
	}
	return sound;
}

/* An offer of h2c is one that a server may pass over. */
static int check_upgrade(const struct envelope *request, bool *is_websocket, struct error *err)
{
	const struct h1_head *head = &request->head;
	const char *upgrade = h1_get(head, "Upgrade");
	if (!upgrade || strcasecmp(upgrade, "h2c") == 0)
		return 0;
	*is_websocket = strcasecmp(upgrade, "websocket") == 0;
	if (!*is_websocket)
		return forbidden(err, "the only upgrade that passes is to a WebSocket");
	if (!text_equal(head->method, "GET") || head->is_1_0 || request->has_body ||
	    h1_count(head, "Upgrade") > 1 || h1_count(head, "Sec-WebSocket-Key") != 1 ||
	    !h1_has_item(head, "Connection", "upgrade"))
		return invalid(err, "the WebSocket handshake is malformed");
	return 0;
}

int validate_request(const struct flow *flow, struct envelope *request, struct destination *to,
		     bool *is_websocket, struct error *err)
{
	*to = flow->to;
	to->carriage = CARRY_HTTP;
	*is_websocket = false;
	bool is_http2 = !request->head.storage;
	if (strcasecmp(request->head.method, "CONNECT") == 0)
		return forbidden(err, "CONNECT never passes; connect to the host itself");
	if (settle_authority(flow, request, to, err) < 0 ||
	    check_upgrade(request, is_websocket, err) < 0)
		return -1;

	bool wants_trailers = is_http2 && h1_has_item(&request->head, "TE", "trailers");
	if (!remove_hop_fields(request))
		return invalid(err,
			       "Connection names a field that says where the request goes or ends");
	envelope_remove_if(request, header_is_for_gateway);

	bool lacks_length = !request->has_body && *request->head.method == 'P' &&
			    !h1_get(&request->head, "Content-Length");
	if ((wants_trailers && envelope_add(request, "te", "trailers", err) < 0) ||
	    (lacks_length && envelope_add(request, "Content-Length", "0", err) < 0) ||
	    (*is_websocket && (envelope_add(request, "Connection", "Upgrade", err) < 0 ||
			       envelope_add(request, "Upgrade", "websocket", err) < 0)))
		return -1;
	return 0;
}

/* Alt-Svc would send the guest to QUIC, or to another host. */
static bool is_hop_field_of_reply(const char *name)
{
	static const char *const names[] = {
		"connection", "keep-alive", "proxy-connection",
		"te",         "trailer",    "transfer-encoding",
		"upgrade",    "alt-svc",    "x-airlock-error",
		NULL,
	};
	return strchr("ckptuax", *name | 0x20) && text_among_any_case(name, names);
}

void strip_reply_fields(struct envelope *reply)
{
	remove_hop_fields(reply);
	envelope_remove_if(reply, is_hop_field_of_reply);
}

void strip_trailer_fields(struct envelope *trailers)
{
	envelope_remove_if(trailers, header_is_for_gateway);
	envelope_remove_if(trailers, is_vital);
}
