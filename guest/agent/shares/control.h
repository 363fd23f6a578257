/* What the agent and the client of a share say to each other, in packets. The client unmounts the
 * share and exits when the agent closes its end. */
#pragma once

#include "wire/packet.h"

enum control_field {
	/* To the client, with a new connection's descriptors in the order below. */
	CF_CONNECT = 1,
	/* To the client, and back once the share is mounted and its cache is current. It is the tag
	 * of the daemon's request. */
	CF_AWAIT = 2,
	CF_FLUSHES = 3, /* with AWAIT: pages that were changed through mappings are written first */
	CF_ERRNO = 4,   /* with the answer */
};

/* The server's bytes come through a pipe, and the client's go through a ring (files/ring.h). */
enum { CONNECTION_INPUT, CONNECTION_RING_SOCKET, CONNECTION_RING_MEMORY, CONNECTION_FDS };
