/* Bytes as text: hex, base64 and SHA-256 digests. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/macros.h"

void hex_encode(struct bytes in, char *out); /* out holds 2 * len + 1 */
void base64_encode(struct bytes in, struct buffer *out);
bool base64_decode(struct bytes in, struct buffer *out); /* standard alphabet, padded */

#define DIGEST_SIZE 65

struct digest {
	char hex[DIGEST_SIZE];
};
struct digest digest_of(struct bytes in);
int digest_of_file(int fd, struct digest *digest, struct error *err); /* blocks */
bool digest_valid(const char *hex);

/* The digest of bytes that come in pieces. */
struct digester;
struct digester *digester_new(void);
void digester_free(struct digester *digester);
DEFINE_OWNED(digester, digester_free);
void digester_add(struct digester *digester, struct bytes piece);
struct digest digester_result(struct digester *digester); /* once */
