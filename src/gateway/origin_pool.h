/* The connections to origins that serve one connection of the guest's. No other shares them. */
#pragma once

#include "base/fiber.h"
#include "gateway/proxy.h"
#include "gateway/uplink.h"
#include "http/h1_channel.h"
#include "http/h2.h"

struct origins {
	const struct flow *flow;
	bool prefer_http2;
	struct origin *all;
	bool met_http1;
	unsigned dials;
	struct waitq dial_ended;
};

void origins_clear(struct origins *origins);

/* A channel to an origin, for one exchange. */
struct lease {
	struct origins *origins;
	struct origin *origin;
	struct uplink *uplink;
	struct channel *channel;
	struct h1_channel *h1; /* NULL on HTTP/2 */
	bool is_reused;
};

/* It is judged afresh, whether or not a connection is open. Unless the request `can_be_repeated`,
 * an idle connection is checked first. */
int lease_take(struct origins *origins, const struct destination *to, bool can_be_repeated,
	       struct verdict *verdict, struct lease *lease, struct error *err);
void lease_clear(struct lease *lease);
