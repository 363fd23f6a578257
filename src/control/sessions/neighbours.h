/* Connects a sandbox to a port of another, if its policy allows that. */
#pragma once

#include "control/egress/contexts.h"
#include "control/sessions/connections.h"

/* How a node of a cluster reaches the sandboxes of other nodes. */
struct neighbour_router {
	/* Leaves `connection` alone if the sandbox is this node's own. */
	int (*dial)(struct neighbour_router *, const struct grant *,
		    struct neighbour_connection **connection, struct error *);
};

struct neighbours {
	struct db *db;
	struct egress_contexts *contexts;
	struct connections *connections;
	struct neighbour_router *router; /* NULL on one machine */
	struct visit *visits;            /* those that are open, or being opened */
};

/* This is `dial_neighbour` of struct node_owner, and its context is the struct above. */
struct neighbour_connection *neighbours_dial(void *neighbours, const char *sandbox_id,
					     const char *host, uint16_t port, struct error *err);
