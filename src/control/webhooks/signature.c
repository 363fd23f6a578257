#include "control/webhooks/signature.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/cipher.h"
#include "base/encoding.h"
#include "base/text.h"
#include "http/h1.h"

#define SECRET_PREFIX "whsec_"
#define KEY_BYTES 32

struct secret webhook_secret_new(void)
{
	uint8_t key[KEY_BYTES];
	random_fill(key, sizeof(key));
	scoped(buffer) encoded = { 0 };
	base64_encode(bytes_of(key, sizeof(key)), &encoded);
	struct secret secret;
	text_print(secret.text, SECRET_PREFIX "%s", buffer_text(&encoded));
	return secret;
}

void webhook_sign(const char *secret, const char *message_id, int64_t unix_seconds,
		  const char *body, struct buffer *fields)
{
	scoped(buffer) key = { 0 };
	base64_decode(bytes_of_text(text_after(secret, SECRET_PREFIX)), &key);
	auto_free char *timestamp = xformat("%" PRId64, unix_seconds);
	auto_free char *content = xformat("%s.%s.%s", message_id, timestamp, body);
	struct mac mac = mac_of(buffer_bytes(&key), content);

	scoped(buffer) signature = { 0 };
	buffer_add_text(&signature, "v1,");
	base64_encode(mac_bytes(&mac), &signature);
	h1_put_field(fields, "webhook-id", message_id);
	h1_put_field(fields, "webhook-timestamp", timestamp);
	h1_put_field(fields, "webhook-signature", buffer_text(&signature));
}
