/* Redirects whatever a guest sends to its gateway's sockets, or drops it. */
#pragma once

#include "base/error.h"

/* Loads the firewall into this network namespace, which has a cell's tap. The caller is about to
 * execute another program or exit, which frees what this allocates. */
int capture_load_rules(struct error *err);

struct capture_sockets {
	int tcp, udp; /* listeners */
	int raw;      /* sends the replies to UDP */
};

/* Visits the network namespace of that process to load the firewall there, and to open the
 * gateway's sockets. After a failure the caller must exit: it may still be in that namespace. */
int capture_traffic(int vmm_pidfd, struct capture_sockets *sockets, struct error *err);
