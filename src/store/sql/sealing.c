#include "store/sql/sealing.h"

#include "base/alloc.h"
#include "base/cipher.h"
#include "base/file.h"

int sealing_check_key(const struct db *db, struct error *err)
{
	if (!db->sealing_key)
		return error_set(err, ERR_INTERNAL, "database: it has no master key");
	return 0;
}

static void wipe(struct buffer *plain)
{
	if (plain->len)
		explicit_bzero(plain->at, plain->len);
}

char *sealing_seal_bytes(const struct db *db, const char *purpose, struct bytes plain,
			 struct error *err)
{
	if (sealing_check_key(db, err) < 0)
		return NULL;
	scoped(buffer) sealed = { 0 }, text = { 0 };
	cipher_seal(db->sealing_key, purpose, plain, &sealed);
	base64_encode(buffer_bytes(&sealed), &text);
	return xformat(SEALED_PREFIX "%s", buffer_text(&text));
}

int sealing_unseal_bytes(const struct db *db, const char *purpose, const char *text,
			 struct buffer *plain, struct error *err)
{
	if (sealing_check_key(db, err) < 0)
		return -1;
	const char *encoded = text_after(text, SEALED_PREFIX);
	scoped(buffer) sealed = { 0 };
	if (!encoded || !base64_decode(bytes_of_text(encoded), &sealed) ||
	    !cipher_unseal(db->sealing_key, purpose, buffer_bytes(&sealed), plain))
		return error_set(
			err, ERR_INTERNAL,
			"database: %s was sealed under another master key, or has been altered",
			purpose);
	return 0;
}

char *sealing_seal(const struct db *db, const char *table, const char *column, const json_t *value,
		   struct error *err)
{
	if (json_is_object(value) && !json_object_size(value))
		return xstrdup("{}");
	scoped(buffer) plain = { 0 };
	json_write(value, &plain);
	struct path purpose = path_of("%s.%s", table, column);
	char *sealed = sealing_seal_bytes(db, purpose.text, buffer_bytes(&plain), err);
	wipe(&plain);
	return sealed;
}

json_t *sealing_unseal(const struct db *db, const char *table, const char *column, const char *text,
		       struct error *err)
{
	if (!text || !*text)
		return json_object();
	if (!text_after(text, SEALED_PREFIX))
		return json_parse(bytes_of_text(text), err);
	scoped(buffer) plain = { 0 };
	if (sealing_unseal_bytes(db, path_of("%s.%s", table, column).text, text, &plain, err) < 0)
		return NULL;
	json_t *value = json_parse(buffer_bytes(&plain), err);
	wipe(&plain);
	return value;
}

struct digest sealing_blind(const struct db *db, const struct digest *digest)
{
	struct mac mac = mac_of(bytes_of(db->sealing_key, CIPHER_KEY_SIZE),
				path_of("fingerprint %s", digest->hex).text);
	return digest_of(mac_bytes(&mac));
}
