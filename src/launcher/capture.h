/* Turns whatever a guest sends towards its gateway's sockets, or drops it. */
#pragma once

#include "base/error.h"

/* Visits the network namespace of that process to load the firewall there, and to open the TCP
 * listener, the UDP listener and the raw socket that UDP replies are sent by. */
int capture_traffic(int vmm_pidfd, int sockets[static 3], struct error *err);
