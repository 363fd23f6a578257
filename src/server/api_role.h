/* Wires a cluster's API server. It runs no sandbox: it answers from the database, queues operations
 * there, and relays whatever needs a guest to that guest's node. */
#pragma once

#include "cluster/inbox.h"
#include "cluster/locator.h"
#include "cluster/reaper.h"
#include "http/tls.h"
#include "server/parts.h"

struct api_role {
	/* Set these first. */
	struct membership *membership;
	struct remote_store *remote;
	SSL_CTX *identity; /* shown to nodes */
	int64_t sweep_after_ms;

	struct parts parts;
	struct member_token token;
	struct node_links *links;
	struct orphans orphans;
	struct locator locator;
	struct inbox inbox;
	struct reaper reaper;
};

/* Enters the cluster, and starts the periodic work. `role` must not move. */
int api_role_start(struct api_role *role, const struct server_options *options, struct error *err);
