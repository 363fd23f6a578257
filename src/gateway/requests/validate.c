#include "gateway/requests/validate.h"

#include "base/text.h"

#define PORT_SUFFIX_SIZE 8

#define invalid(err, ...) error_set(err, ERR_INVALID, __VA_ARGS__)
#define forbidden(err, ...) error_set(err, ERR_FORBIDDEN, __VA_ARGS__)

struct authority {
	char host[NAME_SIZE];
	bool is_address;
	uint64_t port; /* 0 if none is given */
};

static bool read_port(struct bytes text, uint64_t *port)
{
	char digits[6];
	if (!text_print(digits, "%.*s", (int)text.len, text.at) || !text_to_u64(digits, port))
		return false;
	return *port > 0 && *port <= UINT16_MAX;
}

static int read_authority(struct bytes text, struct authority *authority, struct error *err)
{
	*authority = (struct authority){ 0 };
	struct bytes host = text;
	bool has_port = bytes_split_at(&text, ":", &host);
	if (has_port && !read_port(text, &authority->port))
		return invalid(err, "the request's host has a bad port");
	if (name_normalise(host, authority->host))
		return 0;

	uint32_t address;
	if (!text_print(authority->host, "%.*s", (int)host.len, host.at) ||
	    !address_parse(authority->host, &address))
		return invalid(
			err, "the request's host is neither a full host name nor an IPv4 address");
	authority->is_address = true;
	return 0;
}

/* If the target is a URL of that scheme, moves its host to `authority` and leaves only its path. */
static void split_absolute_target(struct envelope *request, const char *scheme,
				  struct bytes *authority)
{
	if (strncasecmp(request->head.target, scheme, strlen(scheme)) != 0)
		return;
	const char *start = request->head.target + strlen(scheme);
	*authority = bytes_of(start, strcspn(start, "/?"));
	const char *path = start + authority->len;
	if (*path != '/')
		path--; /* one more byte is copied, to become the missing slash */
	char *target = envelope_keep(request, bytes_of_text(path));
	target[0] = '/';
	request->head.target = target;
}

/* A request can name its host in three places: in :authority, in Host, and in its target. The claim
 * for a place that it does not use repeats another. */
static int find_claims(const struct flow *flow, struct envelope *request,
		       struct bytes claims[static 3], struct error *err)
{
	const struct h1_head *head = &request->head;
	const char *host = h1_get(head, "Host");
	if (h1_count(head, "Host") > 1 || (!host && !request->authority))
		return invalid(err, "a request names its host exactly once");
	claims[0] = bytes_of_text(request->authority ? request->authority : host);
	claims[1] = bytes_of_text(host ? host : request->authority);
	claims[2] = claims[0];
	split_absolute_target(request, flow->is_intercepted ? "https://" : "http://", &claims[2]);

	if (*head->target == '/')
		return 0;
	if (text_equal(head->target, "*") && text_equal(head->method, "OPTIONS"))
		return 0;
	return invalid(
		err, "the request's target is neither a path nor a URL of its connection's scheme");
}

static void set_authority(struct envelope *request, const char *host, uint64_t port)
{
	char authority[NAME_SIZE + PORT_SUFFIX_SIZE];
	char *end = stpcpy(authority, host);
	if (port)
		text_format(end, PORT_SUFFIX_SIZE, ":%u", (unsigned)port);
	request->authority = envelope_keep(request, bytes_of_text(authority));
}

/* Every claim must name the destination of the connection. Without TLS, the first claim is what
 * gives the destination its name. */
static int check_authority(const struct flow *flow, struct envelope *request,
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
	set_authority(request, host.text, first.port);
	return 0;
}

/* The gateway or the origin decides by these fields, so Connection must not remove them. */
static bool is_essential(const char *name)
{
	return text_among_any_case(name, STRINGS("host", "authorization", "content-length",
						 "transfer-encoding", "content-encoding",
						 "sec-websocket-key"));
}

/* Removes the fields that Connection names (RFC 9110, section 7.6.1). An essential one stays,
 * and makes the result false. */
static bool remove_hop_fields(struct envelope *envelope)
{
	if (!h1_get(&envelope->head, "Connection"))
		return true;
	const struct h1_head original = envelope->head;
	bool sound = true;
	char name[256];
	struct h1_items items = { &original, "Connection" };
	while (h1_next_item(&items, name, sizeof(name))) {
		if (is_essential(name))
			sound = false;
		else
			envelope_remove(envelope, name);
	}
	return sound;
}

static bool is_websocket_handshake(const struct envelope *request)
{
	const struct h1_head *head = &request->head;
	if (!text_equal(head->method, "GET") || head->is_1_0 || request->has_body)
		return false;
	if (h1_count(head, "Upgrade") > 1 || h1_count(head, "Sec-WebSocket-Key") != 1)
		return false;
	return h1_has_item(head, "Connection", "upgrade");
}

/* An offer of h2c is ignored, as a server may do. */
static int check_upgrade(const struct envelope *request, bool *is_websocket, struct error *err)
{
	const char *upgrade = h1_get(&request->head, "Upgrade");
	if (!upgrade || strcasecmp(upgrade, "h2c") == 0)
		return 0;
	*is_websocket = strcasecmp(upgrade, "websocket") == 0;
	if (!*is_websocket)
		return forbidden(err, "the only upgrade that passes is to a WebSocket");
	if (!is_websocket_handshake(request))
		return invalid(err, "the WebSocket handshake is malformed");
	return 0;
}

int add_upgrade_fields(struct envelope *envelope, struct error *err)
{
	if (envelope_add(envelope, "Connection", "Upgrade", err) < 0)
		return -1;
	return envelope_add(envelope, "Upgrade", "websocket", err);
}

/* Some servers refuse a POST, PUT or PATCH without a length, even if it has no body. */
static bool lacks_length(const struct envelope *request)
{
	if (request->has_body || request->head.method[0] != 'P')
		return false;
	return !h1_get(&request->head, "Content-Length");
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
	if (check_authority(flow, request, to, err) < 0 ||
	    check_upgrade(request, is_websocket, err) < 0)
		return -1;

	bool wants_trailers = is_http2 && h1_has_item(&request->head, "TE", "trailers");
	if (!remove_hop_fields(request))
		return invalid(err,
			       "Connection names a field that says where the request goes or ends");
	envelope_remove_if(request, header_is_for_gateway);

	if (wants_trailers && envelope_add(request, "te", "trailers", err) < 0)
		return -1;
	if (lacks_length(request) && envelope_add(request, "Content-Length", "0", err) < 0)
		return -1;
	if (*is_websocket)
		return add_upgrade_fields(request, err);
	return 0;
}

/* Alt-Svc is among these because it would send the guest to QUIC, or to another host. */
static bool is_hop_field_of_reply(const char *name)
{
	static const char *const names[] = {
		"connection", "keep-alive", "proxy-connection",
		"te",         "trailer",    "transfer-encoding",
		"upgrade",    "alt-svc",    "x-airlock-error",
		NULL,
	};
	/* The initial, in lower case, rules most names out cheaply. */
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
	envelope_remove_if(trailers, is_essential);
}
