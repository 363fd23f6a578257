/* The connections to origins that serve one connection of the guest. No other shares them. */
#pragma once

#include "base/fiber.h"
#include "gateway/flow.h"
#include "gateway/uplink.h"
#include "http/h1_channel.h"
#include "http/h2.h"

struct origin_pool {
	const struct flow *flow;
	bool prefer_http2;
	struct origin *origins;
	bool met_http1; /* so one connection will not do for all requests */
	unsigned dials; /* under way */
	struct waitq dial_ended;
};

void origin_pool_clear(struct origin_pool *pool);

/* A channel to an origin, for one exchange. */
struct pooled_connection {
	struct origin_pool *pool;
	struct origin *origin;
	struct uplink *uplink;
	struct channel *channel;
	struct h1_channel *h1; /* NULL on HTTP/2 */
	bool is_reused;
};

/* Checks the destination against the policy, even if a connection is open. Unless the request
 * `can_be_repeated`, an idle connection is first checked for having been closed. */
int origin_pool_acquire(struct origin_pool *pool, const struct destination *to,
			bool can_be_repeated, struct verdict *verdict,
			struct pooled_connection *connection, struct error *err);
void pooled_connection_release(struct pooled_connection *connection); /* a zero one is fine */
