/* Checks the form of what a gateway asks and reports, and puts it to the node's owner. */
#pragma once

#include "wire/gateway_protocol.h"

struct instance;

/* Adds any answer to `answers`. It fails only for what no sound gateway would send. */
int gateway_request_serve(struct instance *instance, const struct field *message,
			  struct buffer *answers, struct error *err);
