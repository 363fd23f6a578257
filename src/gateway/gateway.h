/* airlock-gateway: where all of one sandbox's traffic ends. The gateway forwards no packets. It
 * carries what the policy allows on connections of its own, which only gateway/uplink.c opens. */
#pragma once

#include "net/socket.h"
#include "policy/verdict.h"
#include "wire/gateway_protocol.h"

/* These come from the daemon. Nothing is served before they have. */
extern struct settings {
	struct policy *policy; /* replaced while fibers wait: hold it, or read it again */

	struct endpoint proxy; /* its host is empty if there is none */
	char *proxy_login;     /* USER:PASSWORD, or NULL */
} settings;

extern struct flow_counters counters;

/* Each takes a socket in the guest's network, and serves it until the process ends. */
int tcp_start(int listener, struct error *err);
int udp_start(int listener, int raw_sender, struct error *err);

/* Waits until a connection has ended, and then no other has for a while. */
void tcp_await_lull(void);
