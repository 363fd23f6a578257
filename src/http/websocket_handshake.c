/* The HTTP request and reply that open a WebSocket (RFC 6455, section 4). */
#include <openssl/sha.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/text.h"
#include "http/websocket.h"

#define SALT "258EAFA5-E914-47DA-95CA-C5AB0DC85B11" /* RFC 6455, section 1.3 */

int websocket_check_request(const struct h1_head *request, struct error *err)
{
	if (!h1_has_item(request, "Upgrade", "websocket") ||
	    !h1_has_item(request, "Connection", "upgrade"))
		return error_set(err, ERR_INVALID, "this route takes only a WebSocket");
	if (request->is_1_0 || !h1_body_done(&request->body) ||
	    h1_count(request, "Sec-WebSocket-Key") != 1 ||
	    !text_equal(h1_get(request, "Sec-WebSocket-Version"), "13"))
		return error_set(err, ERR_INVALID, "the WebSocket handshake is malformed");
	return 0;
}

void websocket_accept_value(const char *key, struct buffer *value)
{
	auto_free char *salted = xformat("%s" SALT, key);
	uint8_t hash[SHA_DIGEST_LENGTH];
	SHA1((uint8_t *)salted, strlen(salted), hash);
	base64_encode(bytes_of(hash, sizeof(hash)), value);
}

bool websocket_is_accepted(const char *key, const struct h1_head *reply)
{
	scoped(buffer) expected = { 0 };
	websocket_accept_value(key, &expected);
	return h1_has_item(reply, "Upgrade", "websocket") &&
	       h1_has_item(reply, "Connection", "upgrade") &&
	       text_equal(h1_get(reply, "Sec-WebSocket-Accept"), buffer_text(&expected));
}
