/* Makes sure that a request has one destination, and means the same to every server. No I/O. */
#pragma once

#include "gateway/proxy.h"
#include "http/envelope.h"

/* Sets `to`, and rewrites the request into the form that is sent on. What is malformed is
 * ERR_INVALID, and what is at odds with its connection ERR_FORBIDDEN. */
int validate_request(const struct flow *flow, struct envelope *request, struct destination *to,
		     bool *is_websocket, struct error *err);

/* Removes the fields that concern only the connection that the reply came on. */
void strip_reply_fields(struct envelope *reply);
void strip_trailer_fields(struct envelope *trailers);
