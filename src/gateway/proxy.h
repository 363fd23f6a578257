/* Serves a guest's HTTP connection, one exchange for each request. */
#pragma once

#include "net/stream.h"
#include "policy/verdict.h"

struct flow {
	struct stream *guest;
	struct destination to; /* its name is the one in the TLS handshake, if there was one */
	bool is_intercepted;
};

void proxy_http1(const struct flow *flow);
void proxy_http2(const struct flow *flow);
