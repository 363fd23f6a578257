/* One TCP connection of the guest: finds out which protocol it speaks, and then proxies,
 * intercepts, relays or refuses it. */
#pragma once

#include "net/stream.h"
#include "policy/verdict.h"

struct flow {
	struct stream *guest;
	struct destination to; /* its name is the one in the TLS handshake, if there was one */
	bool is_intercepted;   /* the guest's TLS ends here */
};

void flow_serve(struct flow *flow);
