/* An HTTP/1.1 connection as a channel, for one exchange after another. Trailers are dropped. */
#pragma once

#include "http/channel.h"
#include "net/stream.h"

struct h1_channel {
	struct channel channel;
	struct stream *stream; /* borrowed */
	bool keep_alive;

	bool is_head; /* the method is HEAD */
	bool peer_is_1_0;
	struct h1_body in;
	bool head_read, out_ended;
	struct h1_body framing; /* of what is written */
	struct buffer out;
	int status; /* of the final reply that was written, and when */
	int64_t answered_us;
};

struct h1_channel h1_channel_on(struct stream *stream);
/* For a server that has already read the head of `request` from the stream. */
struct h1_channel h1_channel_after(struct stream *stream, const struct h1_head *request);
void h1_channel_clear(struct h1_channel *h1);

/* For a server. After a failure, the channel can still carry an error reply. */
int h1_channel_read_request(struct h1_channel *h1, struct envelope *request, int64_t deadline,
			    struct error *err);

bool h1_channel_reusable(const struct h1_channel *h1); /* both ways have ended cleanly */
