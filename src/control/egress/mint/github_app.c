#include "control/egress/mint/github_app.h"

#include <inttypes.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/alloc.h"
#include "control/egress/mint/issuer.h"

/* GitHub refuses a JWT that is issued in its future, or that lasts beyond ten minutes. */
#define CLOCK_DRIFT_S 60
#define JWT_LIFETIME_S 480
#define KEY_BITS_MAX 8192

static EVP_PKEY *read_key(const char *pem)
{
	BIO *input = BIO_new_mem_buf(pem + text_mark_length(pem), -1);
	/* The empty password keeps OpenSSL from asking at the terminal. */
	EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, "");
	BIO_free(input);
	ERR_clear_error();
	if (key && EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) <= KEY_BITS_MAX)
		return key;
	EVP_PKEY_free(key);
	return NULL;
}

bool github_app_key_is_valid(const char *pem)
{
	EVP_PKEY *key = read_key(pem);
	bool is_valid = key;
	EVP_PKEY_free(key);
	return is_valid;
}

/* RFC 7515, section 2 */
static void add_base64url(struct bytes bytes, struct buffer *out)
{
	scoped(buffer) standard = { 0 };
	base64_encode(bytes, &standard);
	for (const char *at = buffer_text(&standard); *at && *at != '='; at++)
		buffer_printf(out, "%c", *at == '+' ? '-' : *at == '/' ? '_' : *at);
}

static int add_signature(const char *pem, struct buffer *jwt, struct error *err)
{
	uint8_t signature[KEY_BITS_MAX / 8];
	size_t length = sizeof(signature);
	EVP_PKEY *key = read_key(pem);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool is_ready = key && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1;
	bool is_signed =
		is_ready && EVP_DigestSign(context, signature, &length, jwt->at, jwt->len) == 1;
	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);
	ERR_clear_error();
	if (!is_signed)
		return error_set(err, ERR_UPSTREAM, "the app's private key cannot sign");
	buffer_add_text(jwt, ".");
	add_base64url(bytes_of(signature, length), jwt);
	return 0;
}

static int make_jwt(const json_t *settings, struct buffer *jwt, struct error *err)
{
	int64_t now = wall_ms() / 1000;
	auto_free char *claims = xformat(
		"{\"iat\":%" PRId64 ",\"exp\":%" PRId64 ",\"iss\":\"%" PRId64 "\"}",
		now - CLOCK_DRIFT_S, now + JWT_LIFETIME_S, json_get_int(settings, "app_id"));
	add_base64url(bytes_of_text("{\"alg\":\"RS256\",\"typ\":\"JWT\"}"), jwt);
	buffer_add_text(jwt, ".");
	add_base64url(bytes_of_text(claims), jwt);
	return add_signature(json_get_text(settings, "private_key"), jwt, err);
}

static char *url_of(const json_t *settings)
{
	const char *root = json_get_text(settings, "api_url") ?: GITHUB_API_URL;
	size_t length = strlen(root);
	if (root[length - 1] == '/')
		length--;
	return xformat("%.*s/app/installations/%" PRId64 "/access_tokens", (int)length, root,
		       json_get_int(settings, "installation_id"));
}

static void write_narrowing(const json_t *settings, struct buffer *body)
{
	json_t *permissions = json_object_get(settings, "permissions");
	json_auto_t *narrowing =
		json_pack("{sO sO*}", "repositories", json_object_get(settings, "repositories"),
			  "permissions", json_is_object(permissions) ? permissions : NULL);
	json_write(narrowing, body);
}

static int read_token(const struct issuer_reply *reply, struct minted *minted, struct error *err)
{
	json_auto_t *answer = issuer_json(reply);
	const char *token = json_get_text(answer, "token");
	const char *expiry = json_get_text(answer, "expires_at");
	int64_t expires_at;
	if (reply->status != 201 || !token || !expiry || !timestamp_parse(expiry, &expires_at))
		return issuer_refusal(reply, NULL, err);
	buffer_add_text(&minted->value, token);
	minted_set_lifetime(minted, reply->asked_at, expires_at);
	return 0;
}

int github_app_mint(const struct mint_order *order, struct minted *minted, struct error *err)
{
	scoped(buffer) jwt = { 0 }, body = { 0 };
	if (make_jwt(order->settings, &jwt, err) < 0)
		return -1;
	write_narrowing(order->settings, &body);
	auto_free char *url = url_of(order->settings);
	auto_free char *authorization = xformat("Bearer %s", buffer_text(&jwt));
	const struct issuer_call call = {
		.url = url,
		.accept = "application/vnd.github+json",
		.authorization = authorization,
		.post = { "application/json", .body = buffer_bytes(&body) },
	};
	scoped(issuer_reply) reply = { 0 };
	if (issuer_ask(order->parts, &call, &reply, err) < 0)
		return -1;
	return read_token(&reply, minted, err);
}
