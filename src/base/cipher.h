/* AES-256-GCM and HMAC-SHA256. What is sealed is a random nonce, the ciphertext and the tag. */
#pragma once

#include "base/bytes.h"

#define CIPHER_KEY_SIZE 32
#define CIPHER_OVERHEAD 28

/* A value unseals only for the `purpose` that it was sealed for, which is not stored. Both add to
 * `out`. */
void cipher_seal(const uint8_t key[static CIPHER_KEY_SIZE], const char *purpose, struct bytes plain,
		 struct buffer *out);
bool cipher_unseal(const uint8_t key[static CIPHER_KEY_SIZE], const char *purpose,
		   struct bytes sealed, struct buffer *out);

struct mac {
	uint8_t bytes[CIPHER_KEY_SIZE];
};
struct mac mac_of(struct bytes key, const char *text);
struct bytes mac_bytes(const struct mac *mac);
