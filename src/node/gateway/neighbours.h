/* Carries a gateway's connections to other sandboxes. A gateway can open no socket to the daemon,
 * so the daemon connects to the gateway once more for each. */
#pragma once

#include "node/node.h"

struct neighbour_order {
	const struct node_owner *owner;
	char sandbox[ID_SIZE]; /* that asks */
	uint64_t tag;
	char host[NAME_SIZE];
	uint16_t port;
};

/* Does not wait. The connection depends on no link, and ends with either of its ends. */
int neighbour_dial_soon(const struct neighbour_order *order, struct error *err);
