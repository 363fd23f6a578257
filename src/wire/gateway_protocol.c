#include "wire/gateway_protocol.h"

#include "base/clock.h"

bool gateway_message_take(struct stream *stream, struct field *message)
{
	struct bytes in = stream_peek(stream);
	if (!field_next(&in, message))
		return false;
	stream_keep(stream, in);
	return true;
}

int gateway_message_await(struct stream *stream, size_t max, struct field *message,
			  struct error *err)
{
	while (!gateway_message_take(stream, message)) {
		if (stream_peek(stream).len > max)
			return error_set(err, ERR_TOO_LARGE, "a message is over %zu bytes", max);
		if (stream_await(stream, NEVER, err) < 0)
			return -1;
		if (stream_require(stream, NEVER, err) < 0)
			return -1;
	}
	return 0;
}
