#include "build/registry.h"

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

int image_ref_parse(const char *text, struct image_ref *ref, struct error *err)
{
	const char *bare = text_after(text, "http://")     ? text + strlen("http://")
			   : text_after(text, "docker://") ? text + strlen("docker://")
							   : text;
	auto_free char *copy = xstrdup(bare);
	char *digest = copy, *path = strsep(&digest, "@");
	size_t first = strcspn(path, "/");
	bool has_host =
		path[first] && (strcspn(path, ".:") < first || text_after(path, "localhost/"));
	const char *host = has_host ? strsep(&path, "/") : HUB;
	char *tag = path;
	strsep(&tag, ":");
	host = text_equal(host, "index." HUB) ? HUB : host;

	*ref = (struct image_ref){ .is_plain = text_after(text, "http://") };
	if (!text_made_of(host, LETTERS DIGITS ".-:", 1, sizeof(ref->host) - 1) ||
	    !text_made_of(path, "abcdefghijklmnopqrstuvwxyz" DIGITS "._-/", 1, 240) ||
	    strstr(path, "..") || strstr(path, "//") || strchr("./", path[0]) ||
	    path[strlen(path) - 1] == '/' ||
	    (tag && (!text_made_of(tag, LETTERS DIGITS "._-", 1, 128) || tag[0] == '.')) ||
	    (digest && !digest_valid(text_after(digest, "sha256:"))))
		return error_set(err, ERR_INVALID,
				 "'%.200s' is not an image such as registry.example/name:tag",
				 text);
	text_copy(ref->host, host);
	text_print(ref->repository, "%s%s",
		   text_equal(host, HUB) && !strchr(path, '/') ? "library/" : "", path);
	text_copy(ref->tag, tag ? tag : "latest");
	text_copy(ref->digest.hex, digest ? digest + strlen("sha256:") : "");
	return 0;
}

void registry_clear(struct registry *registry)
{
	free(take(registry->authorization));
	json_decref(take(registry->authorizations_elsewhere));
}

/* Who has answered. */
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

/* A host gets only its own login, and never in the clear because a redirect says so. */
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
	bool is_quoted = *value == '"';
	return xformat("%.*s", (int)strcspn(value + is_quoted, is_quoted ? "\"" : ", "),
		       value + is_quoted);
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
	const char *words =
		json_get_text(json_array_get(json_object_get(body, "errors"), 0), "message");
	bool may_pass = status >= 500 || status == 429 || status == 408;
	return error_set(
		err, may_pass ? ERR_UNAVAILABLE : ERR_PRECONDITION, "%s answered %d%s%.200s%s",
		host, status, words ? ": " : "", words ? words : "",
		status == 401 || status == 403 ? "; check the image's name and the login" : "");
}

/* A mirror may know the repository by another name, which its challenge then gives. */
static void put_scopes(char *asked, const char *repository, struct buffer *query)
{
	auto_free char *ours = xformat("repository:%s:pull", repository);
	buffer_printf(query, "scope=%s", ours);
	for (const char *scope; (scope = strsep(&asked, " "));) {
		if (!text_equal(strrchr(scope, ':'), ":pull") || text_equal(scope, ours))
			continue;
		buffer_add_text(query, "&scope=");
		url_encode(scope, query);
	}
}

static int get_token(const struct registry *registry, const struct fetched *challenger,
		     const char *challenge, char **authorization, struct error *err)
{
	auto_free char *realm = challenge_parameter(challenge, "realm"),
		       *service = challenge_parameter(challenge, "service"),
		       *scope = challenge_parameter(challenge, "scope"),
		       *login = basic_login(registry, challenger);
	const char *host = host_of(registry, challenger);
	bool is_secure = text_after(challenger->origin, "https://");
	if (!realm || (is_secure && !text_after(realm, "https://")))
		return error_set(err, ERR_PRECONDITION, "%s names no HTTPS server for its tokens",
				 host);
	scoped(buffer) url = { 0 };
	scoped(fetched) reply = { 0 };
	buffer_printf(&url, "%s%c", realm, strchr(realm, '?') ? '&' : '?');
	put_scopes(scope, registry->ref.repository, &url);
	buffer_add_text(&url, service ? "&service=" : "");
	url_encode(service ? service : "", &url);
	if (fetch_open(&(struct fetch_request){ registry->policies, .url = buffer_text(&url),
						.authorization = login },
		       &reply, err) < 0)
		return -1;
	if (reply.head.status != 200)
		return explain_refusal(host, &reply, err);
	json_auto_t *body = read_json(&reply, err);
	const char *token =
		json_get_text(body, json_get_text(body, "token") ? "token" : "access_token");
	if (!token || !*token || !h1_value_valid(token))
		return error_set(err, ERR_PRECONDITION, "%s gave no token", host);
	*authorization = xformat("Bearer %s", token);
	return 0;
}

static int open_path(struct registry *registry, const char *path, uint64_t from,
		     struct fetched *reply, struct error *err)
{
	struct image_ref *ref = &registry->ref;
	auto_free char *url = xformat("http%s://%s/v2/%s/%s", ref->is_plain ? "" : "s",
				      text_equal(ref->host, HUB) ? "registry-1." HUB : ref->host,
				      ref->repository, path);
	struct fetch_request request = { registry->policies,
					 NULL,
					 url,
					 text_after(path, "manifests/") ? MANIFEST_TYPES : NULL,
					 registry->authorization,
					 from,
					 registry->authorizations_elsewhere };
	if (fetch_open(&request, reply, err) == 0)
		return 0;
	/* As for Docker, a registry on loopback needs no TLS. */
	struct endpoint endpoint;
	uint32_t address = 0;
	if (ref->is_plain || err->kind == ERR_FORBIDDEN ||
	    endpoint_parse(ref->host, "443", &endpoint, &(struct error){ 0 }) < 0 ||
	    !(text_equal(endpoint.host, "localhost") ||
	      (address_parse(endpoint.host, &address) && address >> 24 == 127)))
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
		/* One field may list several. */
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
	bool is_refused; /* by the sink */
};

static int try_download(struct registry *registry, const char *path, struct download *download,
			struct error *err)
{
	scoped(fetched) reply = { 0 };
	if (open_authorised(registry, path, download->done, &reply, err) < 0)
		return -1;
	struct byte_source body = fetched_body(&reply);
	uint64_t repeated = reply.head.status == 206 ? 0 : download->done;
	for (struct bytes piece; body.next(body.context, &piece, err) == 0;) {
		if (!piece.len)
			return 0;
		size_t skipped = lesser(repeated, piece.len);
		bytes_split(&piece, skipped, NULL);
		repeated -= skipped;
		download->done += piece.len;
		download->is_refused = download->sink->put(download->sink->context, piece, err) < 0;
		if (download->is_refused)
			break;
	}
	return -1;
}

int registry_get(struct registry *registry, const char *kind, const char *name,
		 const struct byte_sink *sink, struct error *err)
{
	auto_free char *path = xformat("%s/%s", kind, name);
	struct download download = { sink };
	for (int tries = 1; try_download(registry, path, &download, err) < 0; tries++) {
		bool may_pass = !download.is_refused &&
				(err->kind == ERR_UNAVAILABLE || err->kind == ERR_TIMEOUT);
		if (!may_pass || tries == TRIES || !fiber_sleep(FIRST_PAUSE << (tries - 1)))
			return -1;
	}
	return 0;
}
