/* One end of one request and its reply, in either version of HTTP and in either role. One fiber
 * may read while another writes. The channel frames what is written by itself. */
#pragma once

#include "base/clock.h"
#include "http/envelope.h"

#define CHANNEL_STALL_TIMEOUT HOURS(1)
#define DONT_WAIT 0 /* as a deadline: only what has arrived */

struct channel {
	const struct channel_ops *ops;
};

/* Every member is required. */
struct channel_ops {
	/* A read that times out can be repeated. */
	int (*read_reply)(struct channel *, struct envelope *reply, int64_t deadline,
			  struct error *);
	/* `data` is valid until the next read, and empty at the end of the body. */
	int (*read_body)(struct channel *, struct bytes *data, int64_t deadline, struct error *);
	struct envelope *(*trailers)(struct channel *); /* after the end; NULL if there are none */

	/* Writes wait while the peer is behind, and may be held back until a flush or the end. */
	int (*write_head)(struct channel *, const struct envelope *, struct error *);
	int (*write_body)(struct channel *, struct bytes data, struct error *);
	int (*write_end)(struct channel *, const struct envelope *trailers, struct error *);
	int (*flush)(struct channel *, struct error *);

	bool (*peer_has_left)(struct channel *);
};

enum channel_result { CHANNEL_WRITE_FAILED = -2, CHANNEL_READ_FAILED = -1, CHANNEL_OK = 0 };

/* Copies a whole body, and ends the output. Flushes `to` before each wait for input. */
enum channel_result channel_pass_body(struct channel *from, struct channel *to, struct error *err);
