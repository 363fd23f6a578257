/* DNS messages over TCP, where each follows its length (RFC 1035, section 4.2.2). */
#pragma once

#include "net/stream.h"

/* `message` is valid until the stream is read again. */
int dns_stream_read(struct stream *stream, struct bytes *message, int64_t deadline,
		    struct error *err);
int dns_stream_write(struct stream *stream, struct bytes message, int64_t deadline,
		     struct error *err);
