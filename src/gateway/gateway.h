/* airlock-gateway: where all of one sandbox's traffic ends. It forwards nothing. What the policy
 * allows, it carries on connections of its own, and only gateway/uplink.c opens those. */
#pragma once

#include "net/socket.h"
#include "policy/verdict.h"
#include "wire/gateway_protocol.h"

/* What the daemon has said. Nothing is served before it has. */
extern struct settings {
	struct policy *policy; /* replaced while fibers wait: hold it, or read it again */

	struct endpoint proxy; /* its host is empty if there is none */
	char *proxy_login;     /* USER:PASSWORD, or NULL */
} settings;

extern struct flow_counters counters;

/* Each takes a socket in the cell's network, and serves it for good. */
int tcp_start(int listener, struct error *err);
int udp_start(int listener, int raw_sender, struct error *err);

void tcp_await_calm(void); /* until flows have come, and then none for a while */
