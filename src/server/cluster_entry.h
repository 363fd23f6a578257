/* What a member does before it is wired: it gets its id, its certificate and, if it is a node, the
 * master key. Both roles wait for a database or an API server that is not there yet. */
#pragma once

#include "cluster/inbox.h"
#include "server/setup.h"

/* Also opens the port on which nodes join. Returns the TLS context with which to call nodes. */
SSL_CTX *enter_as_api_server(struct daemon_setup *setup, struct inbox *inbox, struct error *err);

/* Returns the TLS context for the node's peer port. */
SSL_CTX *enter_as_node(struct daemon_setup *setup, struct error *err);

/* Repeats a step every second while it fails with ERR_UNAVAILABLE. `what` names it in the log. */
int retry_while_unavailable(const char *what, int (*step)(void *, struct error *), void *arg,
			    struct error *err);
