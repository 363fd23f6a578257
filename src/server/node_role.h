/* Wires a node of a cluster: a server that runs the sandboxes whose records name it. */
#pragma once

#include "cluster/drainer.h"
#include "cluster/inbox.h"
#include "cluster/neighbour_links.h"
#include "cluster/node_handoff.h"
#include "cluster/reconciler.h"
#include "server/parts.h"

struct node_role {
	struct parts parts;
	struct membership *membership;
	struct member_token token;
	struct inventory *inventory;
	struct cache cache; /* set its size first */
	struct copier copier;
	struct reporter reporter;
	struct node_handoff handoff;
	struct inbox inbox;
	struct reconciler reconciler;
	struct drainer drainer;
	struct orphans orphans;
	struct locator locator;
	struct neighbour_links neighbour_links;
};

/* `role` must not move. */
int node_role_open(struct node_role *role, struct membership *membership, struct node *node,
		   struct remote_store *remote, const struct server_options *options,
		   struct error *err);

/* Enters the cluster, starts the periodic work, and serves the other members on `listener`. */
int node_role_start(struct node_role *role, int listener, SSL_CTX *identity, struct error *err);

/* The node takes no sandbox until this is done. */
int node_role_share_seed(struct node_role *role, const struct digest *seed, struct error *err);
