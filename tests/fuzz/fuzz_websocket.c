/* WebSocket frames: to our server, to our client, and through the gateway's redactor. */
#include "base/alloc.h"
#include "fuzz.h"
#include "gateway/redaction/redact.h"
#include "http/websocket.h"

#define SECRET "s3cret-t0ken"

static void receive_all(struct bytes input, bool is_client, bool is_redacted)
{
	struct error err;
	scoped(peer) peer = { input };
	owned(websocket) socket = websocket_new(peer_stream(&peer), is_client);
	for (struct websocket_message message;
	     websocket_receive(socket, &message, NEVER, &err) > 0;) {
		ENSURE(message.data.len <= WEBSOCKET_MESSAGE_MAX);
		ENSURE(!is_redacted ||
		       !bytes_find(message.data, bytes_of_text(SECRET), &(size_t){ 0 }));
		websocket_put(socket, message);
		websocket_flush(socket, &err);
	}
	websocket_put_close(socket, WS_NORMAL);
	websocket_flush(socket, &err);
}

static void redact_all(struct bytes input)
{
	struct error err;
	scoped(redactor) redactor = { 0 };
	scoped(buffer) in = { 0 }, out = { 0 };
	mask_remember("a.test", SECRET);
	while (input.len) {
		buffer_add(&in, next_part(&input));
		struct bytes rest = buffer_bytes(&in);
		if (redact_websocket(&redactor, &rest, &out, &err) < 0)
			break;
		buffer_drop(&in, in.len - rest.len);
		ENSURE(in.len < 2 + 125); /* only a head or a control frame is waited for */
	}
	if (!bytes_find(buffer_bytes(&out), bytes_of_text(PAUSE), &(size_t){ 0 }))
		receive_all(buffer_bytes(&out), true, true);
}

static void shake_hands(struct bytes input)
{
	struct error err;
	struct bytes again = input;
	scoped(h1_head) request = { 0 }, reply = { 0 };
	if (h1_parse_request(&input, &request, &err) == 1 &&
	    websocket_check_request(&request, &err) == 0) {
		scoped(buffer) value = { 0 };
		websocket_accept_value(h1_get(&request, "Sec-WebSocket-Key"), &value);
		ENSURE(value.len == 28);
	}
	if (h1_parse_response(&again, false, &reply, &err) == 1)
		websocket_is_accepted("key", &reply);
}

void fuzz(struct bytes input)
{
	unsigned way = next_byte(&input) % 4;
	if (way < 2)
		receive_all(input, way == 1, false);
	else if (way == 2)
		redact_all(input);
	else
		shake_hands(input);
}
