#include "base/cipher.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <string.h>

#include "base/id.h"

#define NONCE_SIZE 12
#define TAG_SIZE (CIPHER_OVERHEAD - NONCE_SIZE)

/* One run of the cipher, in either direction. */
struct pass {
	bool encrypts;
	const uint8_t *key, *nonce;
	const char *purpose;
	uint8_t tag[TAG_SIZE]; /* made by an encryption, checked by a decryption */
};

static bool transform(EVP_CIPHER_CTX *cipher, struct pass *pass, struct bytes in, uint8_t *out)
{
	struct bytes purpose = bytes_of_text(pass->purpose);
	int length;
	if (!EVP_CipherInit(cipher, EVP_aes_256_gcm(), pass->key, pass->nonce, pass->encrypts))
		return false;
	if (!EVP_CipherUpdate(cipher, NULL, &length, purpose.at, (int)purpose.len))
		return false;
	if (!EVP_CipherUpdate(cipher, out, &length, in.at, (int)in.len))
		return false;
	if (!pass->encrypts &&
	    !EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, pass->tag))
		return false;
	if (!EVP_CipherFinal(cipher, out + in.len, &length))
		return false;
	if (!pass->encrypts)
		return true;
	return EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, pass->tag);
}

static bool run_cipher(struct pass *pass, struct bytes in, struct buffer *out)
{
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	if (!cipher)
		return false;
	bool is_done = transform(cipher, pass, in, buffer_room(out, in.len + TAG_SIZE));
	EVP_CIPHER_CTX_free(cipher);
	buffer_grew(out, is_done ? in.len : 0);
	return is_done;
}

void cipher_seal(const uint8_t key[static CIPHER_KEY_SIZE], const char *purpose, struct bytes plain,
		 struct buffer *out)
{
	uint8_t nonce[NONCE_SIZE];
	random_fill(nonce, sizeof(nonce));
	buffer_add(out, bytes_of(nonce, sizeof(nonce)));
	struct pass pass = { .encrypts = true, key, nonce, purpose };
	if (!run_cipher(&pass, plain, out))
		abort();
	buffer_add(out, bytes_of(pass.tag, TAG_SIZE));
}

bool cipher_unseal(const uint8_t key[static CIPHER_KEY_SIZE], const char *purpose,
		   struct bytes sealed, struct buffer *out)
{
	struct bytes nonce, text;
	if (sealed.len < CIPHER_OVERHEAD)
		return false;
	bytes_split(&sealed, NONCE_SIZE, &nonce);
	bytes_split(&sealed, sealed.len - TAG_SIZE, &text);
	struct pass pass = { .encrypts = false, key, nonce.at, purpose };
	memcpy(pass.tag, sealed.at, TAG_SIZE);
	return run_cipher(&pass, text, out);
}

struct mac mac_of(struct bytes key, const char *text)
{
	struct mac mac;
	if (!HMAC(EVP_sha256(), key.at, (int)key.len, (const uint8_t *)text, strlen(text),
		  mac.bytes, NULL))
		abort();
	return mac;
}

struct bytes mac_bytes(const struct mac *mac)
{
	return bytes_of(mac->bytes, sizeof(mac->bytes));
}
