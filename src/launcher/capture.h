/* Turns whatever a guest sends towards its gateway's sockets, or drops it. */
#pragma once

#include "base/error.h"

/* Loads the firewall into this network namespace, which has a cell's tap. The caller is about to
 * execute another program or exit, which frees what this allocates. */
int capture_load_rules(struct error *err);

/* Visits the network namespace of that process to load the firewall there, and to open the TCP
 * listener, the UDP listener and the raw socket that UDP replies are sent by. */
int capture_traffic(int vmm_pidfd, int sockets[static 3], struct error *err);
