/* What a member does before it is wired: it gets its id, its certificate and, if it is a node, the
 * master key. Both wait for a database or an API server that is not there yet. */
#pragma once

#include "server/setup.h"

/* Also opens the port on which nodes join. Returns what the API server shows to nodes. */
SSL_CTX *enter_as_api_server(struct daemon_setup *setup, struct error *err);

/* Returns what the node's peer port shows. */
SSL_CTX *enter_as_node(struct daemon_setup *setup, struct error *err);

/* Repeats a step while it fails with ERR_UNAVAILABLE. */
int keep_trying(const char *what, int (*step)(void *, struct error *), void *arg,
		struct error *err);
