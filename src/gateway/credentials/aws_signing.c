#include "gateway/credentials/aws_signing.h"

#include "base/alloc.h"
#include "gateway/credentials/secret_cache.h"
#include "gateway/redaction/mask.h"
#include "http/sigv4.h"
#include "policy/aws_authorization.h"
#include "wire/gateway_protocol.h"

#define PAYLOAD_HASH "x-amz-content-sha256"
#define DATE "x-amz-date"
#define TOKEN "x-amz-security-token"

static bool read_authorization(const struct envelope *request, struct aws_authorization *by_guest)
{
	return aws_authorization_parse(h1_get(&request->head, "Authorization"), by_guest);
}

bool aws_signing_needs_body(const struct envelope *request)
{
	return read_authorization(request, &(struct aws_authorization){ 0 }) &&
	       !h1_get(&request->head, PAYLOAD_HASH);
}

static void add_without_extra_blanks(const char *value, struct buffer *out)
{
	while (*value) {
		size_t word = strcspn(value, " \t");
		buffer_add(out, bytes_of(value, word));
		value += word + strspn(value + word, " \t");
		if (*value)
			buffer_add_text(out, " ");
	}
}

/* Returns NULL if the request has no such field. */
static const char *canonical_value(struct envelope *request, const char *name)
{
	if (text_equal(name, "host"))
		return request->authority;
	scoped(buffer) value = { 0 };
	size_t count = 0;
	FOREACH_FIELD(field, request) {
		if (strcasecmp(field->name, name) != 0)
			continue;
		buffer_add_text(&value, count++ ? "," : "");
		add_without_extra_blanks(field->value, &value);
	}
	return count ? envelope_keep(request, buffer_bytes(&value)) : NULL;
}

/* The gateway changes Accept-Encoding afterwards, so that one is left unsigned. */
static void list_signed_names(const struct aws_authorization *by_guest, struct strings *names)
{
	strings_add_all(names, STRINGS("host", DATE, TOKEN));
	auto_free char *copy = xstrdup(by_guest->signed_headers);
	for (char *rest = copy; rest;) {
		const char *name = strsep(&rest, ";");
		bool is_wanted = !text_among(name, STRINGS("accept-encoding", "authorization"));
		if (is_wanted && !strings_contain(names, name))
			strings_add(names, "%s", name);
	}
	strings_sort(names);
}

/* Every service but S3 encodes the path a second time. */
static void put_canonical_path(const char *target, const char *service, struct buffer *out)
{
	auto_free char *path = xformat("%.*s", (int)strcspn(target, "?"), target);
	if (text_equal(service, "s3") || text_after(service, "s3-") ||
	    text_equal(service, "s3express"))
		buffer_add_text(out, path);
	else
		sigv4_encode_path(path, out);
}

/* `canonical` has the time, the scope and the payload's hash already. */
static int set_authorization(struct envelope *request, const struct aws_authorization *by_guest,
			     struct bytes loan, struct sigv4_request canonical, struct error *err)
{
	struct bytes key_bytes = field_get(loan, GF_VALUE);
	struct mac key = { 0 };
	memcpy(key.bytes, key_bytes.at, lesser(key_bytes.len, sizeof(key.bytes)));

	scoped(strings) names = { 0 };
	list_signed_names(by_guest, &names);
	auto_free struct h1_field *fields = xzalloc(names.count * sizeof(*fields));
	for (size_t i = 0; i < names.count; i++)
		fields[i] = (struct h1_field){ names.items[i],
					       canonical_value(request, names.items[i]) };

	const char *target = request->head.target;
	const char *mark = strchr(target, '?');
	scoped(buffer) path = { 0 }, query = { 0 }, text = { 0 };
	put_canonical_path(target, by_guest->service, &path);
	sigv4_canonical_query(mark ? mark + 1 : "", &query);
	canonical.method = request->head.method;
	canonical.path = buffer_text(&path);
	canonical.query = buffer_text(&query);
	canonical.fields = fields;
	canonical.field_count = names.count;
	sigv4_authorize(field_get_text(loan, GF_AWS_KEY_ID), &key, &canonical, &text);

	if (envelope_set(request, "authorization", envelope_keep(request, buffer_bytes(&text)),
			 err) < 0)
		return -1;
	envelope_last(request)->is_sensitive = true;
	return 0;
}

static int set_token(const struct aws_signing *signing, struct envelope *request, const char *token,
		     struct error *err)
{
	envelope_remove(request, TOKEN);
	if (!token)
		return 0;
	mask_remember(signing->rule->host, token);
	if (envelope_add(request, TOKEN, envelope_keep(request, bytes_of_text(token)), err) < 0)
		return -1;
	envelope_last(request)->is_sensitive = true;
	return 0;
}

/* The time is the gateway's own, so that no guest gets a signature for later. */
int aws_sign_again(const struct aws_signing *signing, struct envelope *request, struct error *err)
{
	struct aws_authorization by_guest;
	if (!read_authorization(request, &by_guest))
		return 0;
	const char *payload_hash = h1_get(&request->head, PAYLOAD_HASH) ?: signing->body_hash;
	if (!payload_hash)
		return error_set(err, ERR_CAPACITY, "the policy has just changed; try again");
	if (text_after(payload_hash, "STREAMING-AWS4-"))
		return error_set(err, ERR_FORBIDDEN,
				 "the gateway does not sign each chunk of a body; turn the SDK's "
				 "chunked signing off");

	struct timestamp time = sigv4_time(wall_ms());
	char scope[SIGV4_SCOPE_SIZE];
	sigv4_scope(&time, by_guest.region, by_guest.service, scope);
	scoped(buffer) answer = { 0 };
	if (secret_fetch(signing->line, signing->secret, scope, &answer, err) < 0)
		return -1;
	struct bytes loan = buffer_bytes(&answer);
	credential_watch_add(signing->watch, field_get_text(loan, GF_SECRET),
			     field_get_text(loan, GF_SECRET_ID));

	if (envelope_set(request, DATE, envelope_keep(request, bytes_of_text(time.text)), err) < 0)
		return -1;
	if (set_token(signing, request, field_get_text(loan, GF_AWS_TOKEN), err) < 0)
		return -1;
	const struct sigv4_request canonical = { .payload_hash = payload_hash,
						 .time = time.text,
						 .scope = scope };
	return set_authorization(request, &by_guest, loan, canonical, err);
}
