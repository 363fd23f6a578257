#include "base/encoding.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

void hex_encode(struct bytes in, char *out)
{
	for (size_t i = 0; i < in.len; i++) {
		*out++ = LOWER_HEX[in.at[i] >> 4];
		*out++ = LOWER_HEX[in.at[i] & 15];
	}
	*out = 0;
}

void base64_encode(struct bytes in, struct buffer *out)
{
	uint8_t *room = buffer_room(out, (in.len + 2) / 3 * 4);
	buffer_grew(out, (size_t)EVP_EncodeBlock(room, in.at, (int)in.len));
}

bool base64_decode(struct bytes in, struct buffer *out)
{
	if (in.len % 4)
		return false;
	size_t padding = 0;
	while (padding < 2 && padding < in.len && in.at[in.len - 1 - padding] == '=')
		padding++;
	/* OpenSSL would read padding in the middle as zeros. */
	if (bytes_find(bytes_of(in.at, in.len - padding), bytes_of_text("="), &(size_t){ 0 }))
		return false;
	int length = EVP_DecodeBlock(buffer_room(out, in.len), in.at, (int)in.len);
	bool is_valid = length >= 0 && (size_t)length == in.len / 4 * 3;
	buffer_grew(out, is_valid ? (size_t)length - padding : 0);
	return is_valid;
}

static struct digest digest_from(const uint8_t raw[SHA256_DIGEST_LENGTH])
{
	struct digest digest;
	hex_encode(bytes_of(raw, SHA256_DIGEST_LENGTH), digest.hex);
	return digest;
}

struct digest digest_of(struct bytes in)
{
	uint8_t raw[SHA256_DIGEST_LENGTH];
	if (!SHA256(in.at, in.len, raw))
		abort();
	return digest_from(raw);
}

struct digester *digester_new(void)
{
	EVP_MD_CTX *sha = EVP_MD_CTX_new();
	if (!sha || !EVP_DigestInit(sha, EVP_sha256()))
		abort();
	return (struct digester *)sha;
}

void digester_free(struct digester *digester)
{
	EVP_MD_CTX_free((EVP_MD_CTX *)digester);
}

void digester_add(struct digester *digester, struct bytes piece)
{
	if (!EVP_DigestUpdate((EVP_MD_CTX *)digester, piece.at, piece.len))
		abort();
}

struct digest digester_result(struct digester *digester)
{
	uint8_t raw[SHA256_DIGEST_LENGTH];
	if (!EVP_DigestFinal((EVP_MD_CTX *)digester, raw, NULL))
		abort();
	return digest_from(raw);
}

int digest_of_file(int fd, struct digest *digest, struct error *err)
{
	auto_free uint8_t *block = xzalloc(MIB(1));
	owned(digester) sum = digester_new();
	for (off_t at = 0;;) {
		ssize_t n = pread(fd, block, MIB(1), at);
		if (n < 0)
			return error_sys(err, "compute a digest");
		if (n == 0)
			break;
		digester_add(sum, bytes_of(block, (size_t)n));
		at += n;
	}
	*digest = digester_result(sum);
	return 0;
}

bool digest_valid(const char *hex)
{
	return text_made_of(hex, LOWER_HEX, DIGEST_SIZE - 1, DIGEST_SIZE - 1);
}
