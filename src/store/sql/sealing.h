/* Seals the columns that may hold a credential: variables and network policies. The key is the
 * database's `sealing_key`, and a value opens only in the column that it was sealed for. An empty
 * object holds nothing, and is stored as it is. */
#pragma once

#include "base/encoding.h"
#include "store/sql/db.h"

/* After it come, in base64, the nonce, the ciphertext and the tag. */
#define SEALED_PREFIX "v1:"

/* The text to store, which the caller frees. */
char *sealing_seal(const struct db *db, const char *table, const char *column, const json_t *value,
		   struct error *err);

/* No text gives {}. */
json_t *sealing_unseal(const struct db *db, const char *table, const char *column, const char *text,
		       struct error *err);

/* The same two for bytes. `purpose` is TABLE.COLUMN. */
char *sealing_seal_bytes(const struct db *db, const char *purpose, struct bytes plain,
			 struct error *err);
int sealing_unseal_bytes(const struct db *db, const char *purpose, const char *text,
			 struct buffer *plain, struct error *err);

/* For the digest of a request, against which a guess at one of its values could be checked. */
struct digest sealing_blind(const struct db *db, const struct digest *digest);

int sealing_check_key(const struct db *db, struct error *err); /* that there is one */
