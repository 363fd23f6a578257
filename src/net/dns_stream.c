#include "net/dns_stream.h"

int dns_stream_read(struct stream *stream, struct bytes *message, int64_t deadline,
		    struct error *err)
{
	for (;;) {
		struct bytes in = stream_peek(stream);
		uint64_t length;
		if (bytes_split_big_endian(&in, 2, &length) && bytes_split(&in, length, message)) {
			stream_keep(stream, in);
			return 0;
		}
		if (stream_require(stream, deadline, err) < 0)
			return -1;
	}
}

int dns_stream_write(struct stream *stream, struct bytes message, int64_t deadline,
		     struct error *err)
{
	scoped(buffer) out = { 0 };
	buffer_add_big_endian(&out, 2, message.len);
	buffer_add(&out, message);
	return stream_write(stream, buffer_bytes(&out), deadline, err);
}
