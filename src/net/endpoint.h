/* A host and a port, written `host:port` or `[v6]:port`. No I/O. */
#pragma once

#include "base/error.h"

struct endpoint {
	char host[256];
	char port[6];
};

/* With a NULL `default_port`, the text must have a port. */
int endpoint_parse(const char *text, const char *default_port, struct endpoint *endpoint,
		   struct error *err);
bool endpoint_is_loopback(const struct endpoint *endpoint);
