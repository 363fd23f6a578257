#include "control/common/vault.h"

#include "base/alloc.h"
#include "base/cipher.h"
#include "base/encoding.h"
#include "base/text.h"

/* The prefix, and then in base64 the nonce, the ciphertext and the tag. */
#define FORMAT "v1:"

char *vault_seal(const struct master_key *key, const char *purpose, struct bytes plain)
{
	scoped(buffer) raw = { 0 }, text = { 0 };
	cipher_seal(key->bytes, purpose, plain, &raw);
	base64_encode(buffer_bytes(&raw), &text);
	return xformat(FORMAT "%s", buffer_text(&text));
}

int vault_unseal(const struct master_key *key, const char *purpose, const char *sealed,
		 struct buffer *plain, struct error *err)
{
	const char *text = text_after(sealed, FORMAT);
	scoped(buffer) raw = { 0 };
	if (text && base64_decode(bytes_of_text(text), &raw) &&
	    cipher_unseal(key->bytes, purpose, buffer_bytes(&raw), plain))
		return 0;
	return error_set(err, ERR_INTERNAL,
			 "it was sealed under another master key, or has been altered");
}
