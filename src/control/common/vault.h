/* Seals what is secret before it is stored: AES-256-GCM under the master key. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct master_key {
	uint8_t bytes[32];
};

/* `purpose` is not stored, but only the same one unseals it again. The caller frees the text. */
char *vault_seal(const struct master_key *key, const char *purpose, struct bytes plain);
int vault_unseal(const struct master_key *key, const char *purpose, const char *sealed,
		 struct buffer *plain, struct error *err);
