#include "build/sources/registry.h"

#include <strings.h>

#include "base/alloc.h"
#include "http/url.h"

#define HUB "docker.io"
#define TRIES 5
#define CHALLENGES_MAX 3 /* for one request: the registry's, and those after its redirects */
#define FIRST_PAUSE 250
#define REPLY_MAX KIB(64)
#define MANIFEST_TYPES                                                                          \
	"application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
	"application/vnd.docker.distribution.manifest.list.v2+json, "                           \
	"application/vnd.docker.distribution.manifest.v2+json"

static const char *skip_scheme(const char *text)
{
	const char *rest = text_after(text, "http://");
	if (!rest)
		rest = text_after(text, "docker://");
	return rest ? rest : text;
}

/* As for Docker, the first component is a host if it has a dot or a port, or is localhost. */
static bool starts_with_host(const char *path)
{
	size_t first = strcspn(path, "/");
	if (!path[first])
		return false;
	return strcspn(path, ".:") < first || text_after(path, "localhost/");
}

static bool repository_valid(const char *path)
{
	if (!text_made_of(path, "abcdefghijklmnopqrstuvwxyz" DIGITS "._-/", 1, 240))
		return false;
	if (path[0] == '.' || path[0] == '/' || path[strlen(path) - 1] == '/')
		return false;
	return !strstr(path, "..") && !strstr(path, "//");
}

static bool tag_valid(const char *tag)
{
	return text_made_of(tag, LETTERS DIGITS "._-", 1, 128) && tag[0] != '.';
}

int image_ref_parse(const char *text, struct image_ref *ref, struct error *err)
{
	auto_free char *copy = xstrdup(skip_scheme(text));
	char *digest = copy;
	char *rest = strsep(&digest, "@");
	const char *host = starts_with_host(rest) ? strsep(&rest, "/") : HUB;
	const char *path = strsep(&rest, ":");
	const char *tag = rest ? rest : "latest";
	const char *hex = text_after(digest, "sha256:");
	if (text_equal(host, "index." HUB))
		host = HUB;

	*ref = (struct image_ref){ .is_plain = text_after(text, "http://") };
	if (!text_made_of(host, LETTERS DIGITS ".-:", 1, sizeof(ref->host) - 1) ||
	    !repository_valid(path) || !tag_valid(tag) || (digest && !digest_valid(hex)))
		return error_set(err, ERR_INVALID,
				 "'%.200s' is not an image such as registry.example/name:tag",
				 text);
	bool is_official = text_equal(host, HUB) && !strchr(path, '/');
	text_copy(ref->host, host);
	text_print(ref->repository, "%s%s", is_official ? "library/" : "", path);
	text_copy(ref->tag, tag);
	text_copy(ref->digest.hex, hex ? hex : "");
	return 0;
}

void registry_clear(struct registry *registry)
{
	free(take(registry->authorization));
	json_decref(take(registry->authorizations_elsewhere));
}

/* The host that has sent the reply, which a redirect may have changed. */
static const char *host_of(const struct registry *registry, const struct fetched *reply)
{
	return reply->is_elsewhere ? strrchr(reply->origin, '/') + 1 : registry->ref.host;
}

static const json_t *find_login(const struct registry *registry, const char *host)
{
	const char *known;
	json_t *login;
	json_object_foreach((json_t *)registry->logins, known, login)
		if (strcasecmp(known, host) == 0)
			return login;
	return NULL;
}

/* A host gets only its own login, and a redirect cannot make us send that in the clear. */
static char *basic_login(const struct registry *registry, const struct fetched *challenger)
{
	if (challenger->is_elsewhere && !text_after(challenger->origin, "https://"))
		return NULL;
	const json_t *login = find_login(registry, host_of(registry, challenger));
	if (!login)
		return NULL;
	auto_free char *pair = xformat("%s:%s", json_get_text(login, "username"),
				       json_get_text(login, "password"));
	scoped(buffer) encoded = { 0 };
	base64_encode(bytes_of_text(pair), &encoded);
	return xformat("Basic %s", buffer_text(&encoded));
}

static char *challenge_parameter(const char *challenge, const char *name)
{
	auto_free char *start = xformat("%s=", name);
	const char *value = strcasestr(challenge, start);
	if (!value)
		return NULL;
	value += strlen(start);
	if (*value == '"')
		return xformat("%.*s", (int)strcspn(value + 1, "\""), value + 1);
	return xformat("%.*s", (int)strcspn(value, ", "), value);
}

static json_t *read_json(struct fetched *reply, struct error *err)
{
	scoped(buffer) body = { 0 };
	if (http_read_all(reply->stream, &reply->head.body, REPLY_MAX, &body,
			  deadline_in(MINUTES(1)), err) < 0)
		return NULL;
	return json_parse(buffer_bytes(&body), err);
}

static int explain_refusal(const char *host, struct fetched *reply, struct error *err)
{
	int status = reply->head.status;
	json_auto_t *body = read_json(reply, err);
	const json_t *first_error = json_array_get(json_object_get(body, "errors"), 0);
	const char *message = json_get_text(first_error, "message");

	scoped(buffer) detail = { 0 };
	if (message)
		buffer_printf(&detail, ": %.200s", message);
	if (status == 401 || status == 403)
		buffer_add_text(&detail, "; check the image's name and the login");
	bool is_transient = status >= 500 || status == 429 || status == 408;
	return error_set(err, is_transient ? ERR_UNAVAILABLE : ERR_PRECONDITION, "%s answered %d%s",
			 host, status, buffer_text(&detail));
}

/* A mirror may know the repository by another name, which its challenge then gives. */
static void put_scopes(char *asked, const char *repository, struct buffer *query)
{
	auto_free char *ours = xformat("repository:%s:pull", repository);
	buffer_printf(query, "scope=%s", ours);
	while (asked) {
		const char *scope = strsep(&asked, " ");
		if (!text_equal(strrchr(scope, ':'), ":pull") || text_equal(scope, ours))
			continue;
		buffer_add_text(query, "&scope=");
		url_encode(scope, query);
	}
}

static void put_token_url(const char *realm, const char *challenge, const char *repository,
			  struct buffer *url)
{
	auto_free char *scope = challenge_parameter(challenge, "scope");
	auto_free char *service = challenge_parameter(challenge, "service");
	buffer_printf(url, "%s%c", realm, strchr(realm, '?') ? '&' : '?');
	put_scopes(scope, repository, url);
	if (service) {
		buffer_add_text(url, "&service=");
		url_encode(service, url);
	}
}

/* Answers a Bearer challenge, by asking the server that it names for a token. */
static int get_token(const struct registry *registry, const struct fetched *challenger,
		     const char *challenge, char **authorization, struct error *err)
{
	const char *host = host_of(registry, challenger);
	auto_free char *realm = challenge_parameter(challenge, "realm");
	bool is_secure = text_after(challenger->origin, "https://");
	if (!realm || (is_secure && !text_after(realm, "https://")))
		return error_set(err, ERR_PRECONDITION, "%s names no HTTPS server for its tokens",
				 host);

	scoped(buffer) url = { 0 };
	put_token_url(realm, challenge, registry->ref.repository, &url);
	auto_free char *login = basic_login(registry, challenger);
	const struct fetch_request request = {
		.policies = registry->policies,
		.url = buffer_text(&url),
		.authorization = login,
	};
	scoped(fetched) reply = { 0 };
	if (fetch_open(&request, &reply, err) < 0)
		return -1;
	if (reply.head.status != 200)
		return explain_refusal(host, &reply, err);

	json_auto_t *body = read_json(&reply, err);
	const char *token = json_get_text(body, "token");
	if (!token)
		token = json_get_text(body, "access_token");
	if (!token || !*token || !h1_value_valid(token))
		return error_set(err, ERR_PRECONDITION, "%s gave no token", host);
	*authorization = xformat("Bearer %s", token);
	return 0;
}

static bool is_loopback(const char *host)
{
	struct endpoint endpoint;
	if (endpoint_parse(host, "443", &endpoint, &(struct error){ 0 }) < 0)
		return false;
	if (text_equal(endpoint.host, "localhost"))
		return true;
	uint32_t address = 0;
	return address_parse(endpoint.host, &address) && address >> 24 == 127;
}

static int open_path(struct registry *registry, const char *path, uint64_t from,
		     struct fetched *reply, struct error *err)
{
	struct image_ref *ref = &registry->ref;
	const char *scheme = ref->is_plain ? "http" : "https";
	const char *host = text_equal(ref->host, HUB) ? "registry-1." HUB : ref->host;
	auto_free char *url = xformat("%s://%s/v2/%s/%s", scheme, host, ref->repository, path);
	const struct fetch_request request = {
		.policies = registry->policies,
		.url = url,
		.accept = text_after(path, "manifests/") ? MANIFEST_TYPES : NULL,
		.from = from,
		.authorization = registry->authorization,
		.authorizations_elsewhere = registry->authorizations_elsewhere,
	};
	if (fetch_open(&request, reply, err) == 0)
		return 0;

	/* As for Docker, a registry on loopback needs no TLS. */
	if (ref->is_plain || err->kind == ERR_FORBIDDEN || !is_loopback(ref->host))
		return -1;
	ref->is_plain = true;
	return open_path(registry, path, from, reply, err);
}

static const char *find_challenge(const struct h1_head *head, const char *scheme)
{
	for (const struct h1_field *field = head->fields; field < head->fields + head->field_count;
	     field++) {
		if (strcasecmp(field->name, "WWW-Authenticate") != 0)
			continue;
		/* One field may list several challenges. */
		for (const char *at = field->value; at; at = strchr(at, ',')) {
			at += strspn(at, ", \t");
			if (strncasecmp(at, scheme, strlen(scheme)) == 0)
				return at;
		}
	}
	return NULL;
}

static int answer_challenge(struct registry *registry, const struct fetched *reply,
			    struct error *err)
{
	const char *bearer = find_challenge(&reply->head, "Bearer");
	auto_free char *authorization = bearer ? NULL : basic_login(registry, reply);
	if (bearer && get_token(registry, reply, bearer, &authorization, err) < 0)
		return -1;
	if (!reply->is_elsewhere) {
		free(registry->authorization);
		registry->authorization = take(authorization);
		return 0;
	}
	if (!registry->authorizations_elsewhere)
		registry->authorizations_elsewhere = json_object();
	json_object_set_new(registry->authorizations_elsewhere, reply->origin,
			    json_text_or_null(authorization));
	return 0;
}

/* A token expires, so any request may be challenged. Each origin is answered once. */
static int open_authorised(struct registry *registry, const char *path, uint64_t from,
			   struct fetched *reply, struct error *err)
{
	scoped(strings) answered = { 0 };
	for (;;) {
		if (open_path(registry, path, from, reply, err) < 0)
			return -1;
		int status = reply->head.status;
		if (status == 200 || (from && status == 206))
			return 0;
		bool is_challenge = status == 401 && find_challenge(&reply->head, "");
		if (!is_challenge || answered.count == CHALLENGES_MAX ||
		    strings_contain(&answered, reply->origin))
			return explain_refusal(host_of(registry, reply), reply, err);
		strings_add(&answered, "%s", reply->origin);
		if (answer_challenge(registry, reply, err) < 0)
			return -1;
	}
}

struct download {
	const struct byte_sink *sink;
	uint64_t done;
	bool sink_has_failed;
};

static int try_download(struct registry *registry, const char *path, struct download *download,
			struct error *err)
{
	scoped(fetched) reply = { 0 };
	if (open_authorised(registry, path, download->done, &reply, err) < 0)
		return -1;
	struct byte_source body = fetched_body(&reply);
	/* A server that ignores the range starts over, so what we have already is skipped. */
	uint64_t repeated = reply.head.status == 206 ? 0 : download->done;
	for (;;) {
		struct bytes piece;
		if (body.next(body.context, &piece, err) < 0)
			return -1;
		if (!piece.len)
			return 0;
		size_t skipped = lesser(repeated, piece.len);
		bytes_split(&piece, skipped, NULL);
		repeated -= skipped;
		download->done += piece.len;
		if (download->sink->put(download->sink->context, piece, err) < 0) {
			download->sink_has_failed = true;
			return -1;
		}
	}
}

int registry_get(struct registry *registry, const char *kind, const char *name,
		 const struct byte_sink *sink, struct error *err)
{
	auto_free char *path = xformat("%s/%s", kind, name);
	struct download download = { sink };
	for (int tries = 1;; tries++) {
		if (try_download(registry, path, &download, err) == 0)
			return 0;
		bool is_transient = err->kind == ERR_UNAVAILABLE || err->kind == ERR_TIMEOUT;
		if (download.sink_has_failed || !is_transient || tries == TRIES)
			return -1;
		if (!fiber_sleep(FIRST_PAUSE << (tries - 1)))
			return -1;
	}
}
