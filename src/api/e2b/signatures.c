/* URLs for envd's /files that are signed with an access token, and so need no header. */
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "api/e2b/envd.h"
#include "control/sessions/sandbox_tokens.h"
#include "http/url.h"

#define SIGNED_BYTES_MAX KIB(5)

struct signed_url {
	struct buffer path, user, signature, expiry;
	const char *operation;
};

static void signed_url_clear(struct signed_url *url)
{
	struct buffer *const parts[] = { &url->path, &url->user, &url->signature, &url->expiry };
	FOREACH(part, parts)
		buffer_clear(*part);
}

static bool has_signed(void *context, const struct sandbox_token *token)
{
	const struct signed_url *url = context;
	scoped(buffer) text = { 0 }, signature = { 0 };
	uint8_t sum[SHA256_DIGEST_LENGTH];
	buffer_printf(&text, "%s:%s:%s:%s%s%s", buffer_text(&url->path), url->operation,
		      buffer_text(&url->user), token->text, url->expiry.len ? ":" : "",
		      buffer_text(&url->expiry));
	SHA256(text.at, text.len, sum);
	buffer_add_text(&signature, "v1_");
	base64_encode(bytes_of(sum, sizeof(sum)), &signature);
	size_t length = strcspn(buffer_text(&signature), "=");
	return length == url->signature.len &&
	       CRYPTO_memcmp(signature.at, url->signature.at, length) == 0;
}

int envd_find_signer(struct e2b_call *call, struct sandbox_token *token, struct error *err)
{
	scoped(signed_url)
		url = { .operation = text_equal(call->head->method, "POST") ? "write" : "read" };
	uint64_t expiry = UINT64_MAX;
	if (query_get(call->query, "path", &url.path, err) < 0 ||
	    query_get(call->query, "username", &url.user, err) < 0 ||
	    query_get(call->query, "signature", &url.signature, err) < 0 ||
	    query_get(call->query, "signature_expiration", &url.expiry, err) < 0)
		return -1;
	if (!url.signature.len)
		return error_set(err, ERR_UNAUTHORIZED, "missing signature query parameter");
	/* With a colon in the user, one text could be cut into another path and operation. */
	if (strchr(buffer_text(&url.user), ':') ||
	    url.path.len + url.user.len + url.expiry.len > SIGNED_BYTES_MAX ||
	    (url.expiry.len && !text_to_u64(buffer_text(&url.expiry), &expiry)))
		return error_set(err, ERR_UNAUTHORIZED, "invalid signature");
	if (expiry < (uint64_t)wall_ms() / 1000)
		return error_set(err, ERR_UNAUTHORIZED, "signature is already expired");
	call->is_signed = true;
	http_call_interrupt_on_hangup(call->http);
	return sandbox_tokens_search(call->services->sandbox_tokens, call->sandbox_id.text,
				     has_signed, &url, token, err);
}
