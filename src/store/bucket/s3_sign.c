#include "store/bucket/s3_sign.h"

#include "base/alloc.h"
#include "base/cipher.h"
#include "base/clock.h"
#include "base/text.h"
#include "http/h1.h"
#include "http/url.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

void s3_encode_path(const char *path, struct buffer *out)
{
	auto_free char *copy = xstrdup(path);
	for (char *rest = copy; rest;) {
		url_encode(strsep(&rest, "/"), out);
		buffer_add_text(out, rest ? "/" : "");
	}
}

/* ISO 8601's basic format, in whole seconds. */
static struct timestamp basic_time(int64_t unix_ms)
{
	struct timestamp extended = timestamp_of(unix_ms), basic;
	const char *at = extended.text;
	text_print(basic.text, "%.4s%.2s%.5s%.2s%.2sZ", at, at + 5, at + 8, at + 14, at + 17);
	return basic;
}

/* The key is the secret, passed through each part of the scope in turn. */
static struct digest signature_of(const char *secret, const char *scope, const char *text)
{
	auto_free char *first = xformat("AWS4%s", secret), *parts = xstrdup(scope);
	char *rest = parts;
	struct mac mac = mac_of(bytes_of_text(first), strsep(&rest, "/"));
	while (rest)
		mac = mac_of(mac_bytes(&mac), strsep(&rest, "/"));
	mac = mac_of(mac_bytes(&mac), text);
	struct digest signature;
	hex_encode(mac_bytes(&mac), signature.hex);
	return signature;
}

void s3_sign(const struct s3_identity *identity, const struct s3_signed *request,
	     struct buffer *head)
{
	struct timestamp time = basic_time(request->time_ms);
	const struct h1_field sorted[] = {
		{ "host", request->host },
		{ "x-amz-content-sha256", request->body.hex },
		{ "x-amz-date", time.text },
		{ "x-amz-security-token", identity->token },
	};
	scoped(buffer) canonical = { 0 }, names = { 0 };
	buffer_printf(&canonical, "%s\n%s\n%s\n", request->method, request->path, request->query);
	FOREACH(field, sorted) {
		if (!field->value[0])
			continue;
		h1_put_field(head, field->name, field->value);
		buffer_printf(&canonical, "%s:%s\n", field->name, field->value);
		buffer_printf(&names, "%s%s", names.len ? ";" : "", field->name);
	}
	buffer_printf(&canonical, "\n%s\n%s", buffer_text(&names), request->body.hex);

	auto_free char *scope = xformat("%.8s/%s/s3/aws4_request", time.text, identity->region);
	auto_free char *text = xformat(ALGORITHM "\n%s\n%s\n%s", time.text, scope,
				       digest_of(buffer_bytes(&canonical)).hex);
	buffer_printf(head,
		      "Authorization: " ALGORITHM
		      " Credential=%s/%s,SignedHeaders=%s,Signature=%s\r\n",
		      identity->key_id, scope, buffer_text(&names),
		      signature_of(identity->secret, scope, text).hex);
}
