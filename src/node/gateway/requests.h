/* Checks the form of what a gateway asks and reports, and puts it to the node's owner. */
#pragma once

#include "net/throttle.h"
#include "node/node.h"

/* The gateway that is asking. */
struct gateway_client {
	const struct node_owner *owner;
	const char *sandbox;
	int64_t last_request_at;
	int64_t next_certificate_at; /* for the rate limit on signing */
	struct throttle questions;
};

struct gateway_client gateway_client_of(const char *sandbox); /* its owner is yet to be set */

/* Adds any answer to `answers`. It fails only for what no sound gateway would send. */
int gateway_request_serve(struct gateway_client *client, const struct field *message,
			  struct buffer *answers, struct error *err);
