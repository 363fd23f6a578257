#include "control/volumes/tokens.h"

#include <openssl/crypto.h>

#include "base/cipher.h"
#include "base/file.h"

#define TOKEN_PREFIX "vol_"

struct volume_token volume_token_of(const struct master_key *key, const char *volume_id,
				    const char *key_id)
{
	struct path meaning = path_of("volume %s %s", volume_id, key_id);
	struct mac seal = mac_of(bytes_of(key->bytes, sizeof(key->bytes)), meaning.text);
	struct digest hex;
	hex_encode(bytes_of(seal.bytes, ID_DIGITS / 2), hex.hex);
	struct volume_token token;
	text_print(token.text, TOKEN_PREFIX "%s%s", id_digits(key_id).text, hex.hex);
	return token;
}

static bool is_genuine(const struct master_key *key, const char *volume_id, const char *text,
		       struct id *key_id)
{
	const char *digits = text_after(text, TOKEN_PREFIX);
	if (!text_made_of(digits, LOWER_HEX, 2 * ID_DIGITS, 2 * ID_DIGITS))
		return false;
	if (!id_of_digits("key_", bytes_of(digits, ID_DIGITS), key_id))
		return false;
	struct volume_token expected = volume_token_of(key, volume_id, key_id->text);
	return CRYPTO_memcmp(expected.text, text, strlen(text)) == 0;
}

int volume_token_authenticate(struct db *db, const struct master_key *key, const char *volume_id,
			      const char *text, struct caller *caller, struct error *err)
{
	struct id key_id;
	if (!text || !is_genuine(key, volume_id, text, &key_id))
		return error_set(err, ERR_UNAUTHORIZED, "the volume's token is missing or wrong");
	struct api_key api_key = { 0 };
	if (check_key_not_revoked(db, key_id.text, err) < 0 ||
	    api_key_find(db, key_id.text, &api_key, err) < 0)
		return -1;
	*caller = caller_of_key(&api_key);
	return 0;
}
