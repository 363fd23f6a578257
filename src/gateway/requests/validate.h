/* Makes sure that a request has one destination and means the same to every server, and removes
 * the fields that must not cross a proxy. No I/O. */
#pragma once

#include "gateway/flow.h"
#include "http/envelope.h"

/* Sets `to`, and rewrites the request into the form that is sent on. A malformed request is
 * ERR_INVALID, and one that is at odds with its connection is ERR_FORBIDDEN. */
int validate_request(const struct flow *flow, struct envelope *request, struct destination *to,
		     bool *is_websocket, struct error *err);

/* Removes the fields that concern only the connection that the reply came on. */
void strip_reply_fields(struct envelope *reply);
void strip_trailer_fields(struct envelope *trailers);

/* Puts back the two hop-by-hop fields of a WebSocket handshake. */
int add_upgrade_fields(struct envelope *envelope, struct error *err);
