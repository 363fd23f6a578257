#include "control/egress/fetch.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "http/tls.h"
#include "net/own_address.h"
#include "net/resolver.h"
#include "policy/exclusive.h"
#include "policy/verdict.h"

#define REDIRECTS_MAX 8
#define ADDRESSES_TRIED 3
#define CONNECT_TIMEOUT SECONDS(10)
#define SILENCE_TIMEOUT MINUTES(1)

static struct {
	struct bytes roots;
	SSL_CTX *tls;
	const struct endpoint *proxy;
	const char *proxy_login;
} settings;

int fetch_configure(const struct strings *resolvers, struct bytes roots,
		    const struct endpoint *proxy, const char *proxy_login, struct error *err)
{
	settings.roots = roots;
	settings.proxy = proxy->host[0] ? proxy : NULL;
	settings.proxy_login = proxy_login;
	return resolver_configure(resolvers, err);
}

struct url {
	bool is_secure;
	char authority[300];
	struct endpoint endpoint;
	char *target;
};

static void url_clear(struct url *url)
{
	free(take(url->target));
}

static bool read_authority(const char *text, size_t length, struct url *url, struct error *err)
{
	if (!text_print(url->authority, "%.*s", (int)length, text) ||
	    !text_made_of(url->authority, LETTERS DIGITS "._-:", 1, SIZE_MAX))
		return false;
	return endpoint_parse(url->authority, url->is_secure ? "443" : "80", &url->endpoint, err) ==
	       0;
}

/* A URL may hold a signature, so no error repeats it. */
static int url_parse(const char *text, struct url *url, struct error *err)
{
	*url = (struct url){ .is_secure = text_after(text, "https://") != NULL };
	const char *rest = text_after(text, url->is_secure ? "https://" : "http://");
	size_t length = rest ? strcspn(rest, "/?#") : 0;
	if (!length || !read_authority(rest, length, url, err))
		return error_set(
			err, ERR_INVALID,
			"a URL must be http or https, with a name or an IPv4 address and no login");
	rest += length;
	url->target = xformat("%s%.*s", *rest == '/' ? "" : "/", (int)strcspn(rest, "#"), rest);
	if (!h1_is_target(url->target))
		return error_set(err, ERR_INVALID, "a URL has a blank or a control character");
	return 0;
}

/* Resolves a Location header against the URL that it came from (RFC 3986, section 5.2). */
static char *url_follow(const struct url *from, const char *location)
{
	const char *scheme = from->is_secure ? "https:" : "http:";
	if (location[strcspn(location, ":/?")] == ':')
		return xstrdup(location);
	if (text_after(location, "//"))
		return xformat("%s%s", scheme, location);
	size_t kept = *location == '/' ? 0 : strcspn(from->target, "?");
	while (kept && *location != '?' && from->target[kept - 1] != '/')
		kept--;
	return xformat("%s//%s%.*s%s", scheme, from->authority, (int)kept, from->target, location);
}

static struct policy *policy_for(const struct fetch_request *request, const struct destination *to,
				 struct error *err)
{
	json_auto_t *open = json_pack("{s{ss s[{ss s[i]}]}}", "egress", "default_action", "allow",
				      "allow", to->name[0] ? "domain" : "ip",
				      destination_host(to).text, "ports", to->port);
	return policies_join(request->policies, request->policy ? request->policy : open, err);
}

static struct stream *dial(uint32_t address, const char *port, struct error *err)
{
	struct endpoint origin;
	text_copy(origin.host, address_text(address).text);
	text_copy(origin.port, port);
	int64_t deadline = deadline_in(CONNECT_TIMEOUT);
	owned(stream) stream =
		dial_begin(settings.proxy ? settings.proxy : &origin, SOCK_STREAM, err);
	if (!stream || dial_finish(stream, deadline, err) < 0)
		return NULL;
	if (settings.proxy &&
	    http_open_tunnel(stream, &origin, settings.proxy_login, deadline, err) < 0)
		return NULL;
	return take(stream);
}

static int read_destination(const struct endpoint *endpoint, struct destination *to,
			    struct error *err)
{
	*to = (struct destination){
		.port = (uint16_t)strtoul(endpoint->port, NULL, 10),
		.carriage = CARRY_HTTP,
	};
	const char *host = text_equal(endpoint->host, "localhost") ? "127.0.0.1" : endpoint->host;
	if (address_parse(host, &to->address) || name_normalise(bytes_of_text(host), to->name))
		return 0;
	return error_set(err, ERR_INVALID, "it is not a host name");
}

/* Dials the host's addresses in turn, as far as the policy allows them. The error is the last
 * one's. */
static struct stream *connect_to(const struct fetch_request *request, const char *method,
				 const struct url *url, struct error *err)
{
	const struct endpoint *endpoint = &url->endpoint;
	struct destination to;
	if (read_destination(endpoint, &to, err) < 0)
		return NULL;
	owned(policy) policy = policy_for(request, &to, err);
	if (!policy)
		return NULL;

	if (credential_rules_are_exclusive(&policy->credentials, to.name) &&
	    query_has_own_credential(url->target)) {
		error_set(err, ERR_FORBIDDEN,
			  "it has an exclusive credential, and the URL has another");
		return NULL;
	}

	const struct request_facts facts = request_facts_of(method, url->target);
	struct addresses addresses = { { to.address }, 1 };
	struct verdict verdict = { .by_name = to.name[0] };
	if (to.name[0]) {
		if (policy_judge_lookup(policy, to.name, &verdict, err) < 0 ||
		    resolver_addresses(to.name, &addresses, err) < 0)
			return NULL;
	}
	if (!addresses.count)
		error_set(err, ERR_NOT_FOUND, "it has no IPv4 address");
	for (size_t i = 0; i < lesser(addresses.count, ADDRESSES_TRIED); i++) {
		uint32_t address = addresses.items[i];
		if (policy_judge_request_at(policy, &to, &facts, address, address_is_own(address),
					    &verdict, err) < 0)
			continue;
		struct stream *stream = dial(address, endpoint->port, err);
		if (stream)
			return stream;
	}
	return NULL;
}

int fetch_check_target(const struct fetch_request *request, struct error *err)
{
	scoped(url) url = { 0 };
	struct destination to;
	if (url_parse(request->url, &url, err) < 0 || read_destination(&url.endpoint, &to, err) < 0)
		return -1;
	owned(policy) policy = policy_for(request, &to, err);
	if (!policy)
		return -1;
	struct addresses addresses = { { to.address }, 1 };
	struct verdict verdict = { .by_name = to.name[0] };
	if (to.name[0] && policy_judge_lookup(policy, to.name, &verdict, err) < 0)
		return -1;
	if (to.name[0] && resolver_addresses(to.name, &addresses, err) < 0)
		return 0;
	for (size_t i = 0; i < addresses.count; i++) {
		uint32_t address = addresses.items[i];
		if (policy_judge_address(policy, &to, address, address_is_own(address), &verdict,
					 err) == 0)
			return 0;
	}
	return addresses.count ? -1 : 0;
}

static void put_fields(const struct fetch_request *request, const struct fetched *reply,
		       struct buffer *fields)
{
	h1_put_field(fields, "User-Agent", "airlock/" AIRLOCK_VERSION);
	if (request->accept)
		h1_put_field(fields, "Accept", request->accept);
	const char *authorization = request->authorization;
	if (reply->is_elsewhere)
		authorization = json_get_text(request->authorizations_elsewhere, reply->origin);
	if (authorization)
		h1_put_field(fields, "Authorization", authorization);
	if (request->from)
		buffer_printf(fields, "Range: bytes=%" PRIu64 "-\r\n", request->from);
}

static int open_stream(const struct fetch_request *request, const char *method,
		       const struct url *url, struct fetched *reply, struct error *err)
{
	reply->stream = connect_to(request, method, url, err);
	if (!reply->stream)
		return -1;
	if (!url->is_secure)
		return 0;
	if (!settings.tls)
		settings.tls = tls_client_context_from_pem(settings.roots);
	return tls_connect(reply->stream, settings.tls, url->endpoint.host, err);
}

static int send_request(const struct fetch_request *request, const struct url *url,
			struct fetched *reply, struct error *err)
{
	if (open_stream(request, "GET", url, reply, err) < 0)
		return -1;
	scoped(buffer) fields = { 0 };
	put_fields(request, reply, &fields);
	struct http_request get = { "GET", url->target, url->authority, buffer_bytes(&fields) };
	return http_ask(reply->stream, &get, &reply->head, deadline_in(SILENCE_TIMEOUT), err);
}

int fetch_open(const struct fetch_request *request, struct fetched *reply, struct error *err)
{
	scoped(url) first = { 0 };
	auto_free char *text = xstrdup(request->url);
	if (url_parse(text, &first, err) < 0)
		return -1;
	for (int redirects = 0; redirects <= REDIRECTS_MAX; redirects++) {
		scoped(url) url = { 0 };
		fetched_clear(reply);
		if (url_parse(text, &url, err) < 0)
			return -1;
		text_print(reply->origin, "http%s://%s", url.is_secure ? "s" : "", url.authority);
		reply->is_elsewhere = url.is_secure != first.is_secure ||
				      !text_equal(url.authority, first.authority);
		if (first.is_secure && !url.is_secure)
			return error_set(err, ERR_FORBIDDEN,
					 "%s redirects from HTTPS to plain HTTP", first.authority);
		if (send_request(request, &url, reply, err) < 0)
			return error_wrap(err, "%s", url.authority);
		const char *location = h1_get(&reply->head, "Location");
		if (reply->head.status / 100 != 3 || !location)
			return 0;
		free(text);
		text = url_follow(&url, location);
	}
	return error_set(err, ERR_PRECONDITION, "%s redirects over %d times", first.authority,
			 REDIRECTS_MAX);
}

static int parse_secure_url(const char *text, struct url *url, struct error *err)
{
	if (!text_after(text, "https://"))
		return error_set(err, ERR_INVALID, "the URL must start with https://");
	return url_parse(text, url, err);
}

int fetch_check_secure_url(const char *text, struct error *err)
{
	scoped(url) url = { 0 };
	return parse_secure_url(text, &url, err);
}

static int send_post(const struct fetch_request *request, const struct fetch_post *post,
		     const struct url *url, struct fetched *reply, struct error *err)
{
	if (open_stream(request, "POST", url, reply, err) < 0)
		return -1;
	if (url->is_secure && tls_handshake(reply->stream, deadline_in(post->timeout_ms), err) < 0)
		return -1;
	if (post->before_send && post->before_send(post->context, err) < 0)
		return -1;
	scoped(buffer) fields = { 0 };
	put_fields(request, reply, &fields);
	buffer_add(&fields, post->fields);
	const struct http_request message = {
		"POST",     url->target, url->authority, buffer_bytes(&fields), post->content_type,
		post->body,
	};
	return http_ask(reply->stream, &message, &reply->head, deadline_in(post->timeout_ms), err);
}

int fetch_post(const struct fetch_request *request, const struct fetch_post *post,
	       struct fetched *reply, struct error *err)
{
	scoped(url) url = { 0 };
	int parsed = post->allows_plain_http ? url_parse(request->url, &url, err)
					     : parse_secure_url(request->url, &url, err);
	if (parsed < 0)
		return -1;
	text_print(reply->origin, "http%s://%s", url.is_secure ? "s" : "", url.authority);
	if (send_post(request, post, &url, reply, err) < 0)
		return error_wrap(err, "%s", url.authority);
	return 0;
}

static int next_of_body(void *context, struct bytes *piece, struct error *err)
{
	struct fetched *reply = context;
	if (fiber_interrupted())
		return error_set(err, ERR_UNAVAILABLE, "interrupted");
	return http_read_some(reply->stream, &reply->head.body, piece, deadline_in(SILENCE_TIMEOUT),
			      err);
}

struct byte_source fetched_body(struct fetched *reply)
{
	return (struct byte_source){ next_of_body, reply };
}

void fetched_clear(struct fetched *reply)
{
	stream_free(reply->stream);
	h1_head_clear(&reply->head);
	*reply = (struct fetched){ 0 };
}
