#include "http/sigv4.h"

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/text.h"
#include "http/url.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

/* ISO 8601's basic format, in whole seconds. */
struct timestamp sigv4_time(int64_t unix_ms)
{
	struct timestamp extended = timestamp_of(unix_ms), basic;
	const char *at = extended.text;
	text_print(basic.text, "%.4s%.2s%.5s%.2s%.2sZ", at, at + 5, at + 8, at + 14, at + 17);
	return basic;
}

void sigv4_scope(const struct timestamp *time, const char *region, const char *service,
		 char scope[static SIGV4_SCOPE_SIZE])
{
	text_format(scope, SIGV4_SCOPE_SIZE, "%.8s/%s/%s/aws4_request", time->text, region,
		    service);
}

/* The key is the secret, passed through each part of the scope in turn. */
struct mac sigv4_key(const char *secret, const char *scope)
{
	auto_free char *first = xformat("AWS4%s", secret), *parts = xstrdup(scope);
	char *rest = parts;
	struct mac key = mac_of(bytes_of_text(first), strsep(&rest, "/"));
	while (rest)
		key = mac_of(mac_bytes(&key), strsep(&rest, "/"));
	explicit_bzero(first, strlen(first));
	return key;
}

void sigv4_authorize(const char *key_id, const struct mac *key, const struct sigv4_request *request,
		     struct buffer *out)
{
	scoped(buffer) canonical = { 0 }, names = { 0 };
	buffer_printf(&canonical, "%s\n%s\n%s\n", request->method, request->path, request->query);
	for (size_t i = 0; i < request->field_count; i++) {
		const struct h1_field *field = &request->fields[i];
		if (!field->value)
			continue;
		buffer_printf(&canonical, "%s:%s\n", field->name, field->value);
		buffer_printf(&names, "%s%s", names.len ? ";" : "", field->name);
	}
	buffer_printf(&canonical, "\n%s\n%s", buffer_text(&names), request->payload_hash);

	auto_free char *text = xformat(ALGORITHM "\n%s\n%s\n%s", request->time, request->scope,
				       digest_of(buffer_bytes(&canonical)).hex);
	struct mac mac = mac_of(mac_bytes(key), text);
	struct digest signature;
	hex_encode(mac_bytes(&mac), signature.hex);
	buffer_printf(out, ALGORITHM " Credential=%s/%s,SignedHeaders=%s,Signature=%s", key_id,
		      request->scope, buffer_text(&names), signature.hex);
}

void sigv4_encode_path(const char *path, struct buffer *out)
{
	auto_free char *copy = xstrdup(path);
	for (char *rest = copy; rest;) {
		url_encode(strsep(&rest, "/"), out);
		buffer_add_text(out, rest ? "/" : "");
	}
}

/* What cannot be decoded gives a signature that the origin refuses. */
static void encode_anew(struct bytes text, struct buffer *out)
{
	scoped(buffer) decoded = { 0 };
	query_decode(text, &decoded);
	url_encode(buffer_text(&decoded), out);
}

/* Parameters are sorted by name and then by value, so a blank, which sorts first, parts the two. */
void sigv4_canonical_query(const char *query, struct buffer *out)
{
	scoped(strings) parameters = { 0 };
	for (struct query_pair pair; query_next(&query, &pair);) {
		scoped(buffer) parameter = { 0 };
		encode_anew(pair.name, &parameter);
		buffer_add_text(&parameter, " ");
		encode_anew(pair.value, &parameter);
		strings_add(&parameters, "%s", buffer_text(&parameter));
	}
	strings_sort(&parameters);
	for (size_t i = 0; i < parameters.count; i++) {
		*strchr(parameters.items[i], ' ') = '=';
		buffer_printf(out, "%s%s", i ? "&" : "", parameters.items[i]);
	}
}
