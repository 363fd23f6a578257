/* What every gateway of a node starts with: its program, the roots it trusts, and its settings. */
#pragma once

#include "base/encoding.h"
#include "base/text.h"
#include "net/socket.h"

#define GATEWAY_PROGRAM "airlock-gateway"

struct gateway_options {
	int program;
	struct buffer roots;       /* PEM */
	struct strings resolvers;  /* each an address and a port */
	struct endpoint proxy;     /* an address; empty if there is none */
	struct buffer proxy_login; /* USER:PASSWORD */
};

struct gateway_config {
	struct digest program, roots; /* folders among the artifacts */
	struct buffer settings;       /* fields for GATEWAY_CONFIGURE */
};

/* Stores the program and the roots as artifacts, and encodes the settings. */
int gateway_config_build(const struct gateway_options *options, struct gateway_config *config,
			 struct error *err);
