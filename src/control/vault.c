#include "control/vault.h"

#include <openssl/evp.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/id.h"
#include "base/text.h"

/* The prefix, and then in base64 the nonce, the ciphertext and the tag. */
#define FORMAT "v1:"
#define NONCE_SIZE 12
#define TAG_SIZE 16

static bool run_cipher(const struct master_key *key, bool sealing, const char *purpose,
		       const uint8_t *nonce, struct bytes in, struct buffer *out,
		       uint8_t tag[static TAG_SIZE])
{
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	uint8_t *room = buffer_room(out, in.len);
	int length;
	bool done = cipher &&
		    EVP_CipherInit(cipher, EVP_aes_256_gcm(), key->bytes, nonce, sealing) &&
		    EVP_CipherUpdate(cipher, NULL, &length, (const uint8_t *)purpose,
				     (int)strlen(purpose)) &&
		    EVP_CipherUpdate(cipher, room, &length, in.at, (int)in.len) &&
		    (sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag)) &&
		    EVP_CipherFinal(cipher, room + in.len, &length) &&
		    (!sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag));
	EVP_CIPHER_CTX_free(cipher);
	buffer_grew(out, done ? in.len : 0);
	return done;
}

char *vault_seal(const struct master_key *key, const char *purpose, struct bytes plain)
{
	uint8_t nonce[NONCE_SIZE], tag[TAG_SIZE];
	scoped(buffer) raw = { 0 }, text = { 0 };
	random_fill(nonce, sizeof(nonce));
	buffer_add(&raw, bytes_of(nonce, sizeof(nonce)));
	if (!run_cipher(key, true, purpose, nonce, plain, &raw, tag))
		abort();
	buffer_add(&raw, bytes_of(tag, sizeof(tag)));
	base64_encode(buffer_bytes(&raw), &text);
	return xformat(FORMAT "%s", buffer_text(&text));
}

int vault_unseal(const struct master_key *key, const char *purpose, const char *sealed,
		 struct buffer *plain, struct error *err)
{
	const char *text = text_after(sealed, FORMAT);
	scoped(buffer) raw = { 0 };
	if (text && base64_decode(bytes_of_text(text), &raw) && raw.len >= NONCE_SIZE + TAG_SIZE &&
	    run_cipher(key, false, purpose, raw.at,
		       bytes_of(raw.at + NONCE_SIZE, raw.len - NONCE_SIZE - TAG_SIZE), plain,
		       raw.at + raw.len - TAG_SIZE))
		return 0;
	return error_set(err, ERR_INTERNAL,
			 "it was sealed under another master key, or has been altered");
}
