/* Carries a client's request, WebSocket or connection to a server in a guest. Both messages are
 * framed anew. After -1 nothing has been sent, and the caller answers. */
#pragma once

#include "api/ingress/rewrite.h"
#include "http/server.h"

bool came_by_https(const struct http_call *call); /* to us, or to a proxy in front */

int forward_call(struct http_call *call, struct connections *connections,
		 const struct forwarding *how, struct error *err);
int forward_connection(struct http_call *call, struct connections *connections,
		       const struct grant *grant, struct error *err); /* CONNECT */
