/* What an API server answers on its peer port: a node that shows the join token gets the master
 * key, and members leave their notices. */
#pragma once

#include "cluster/inbox.h"
#include "http/server.h"

struct join_offer {
	const char *token;
	const struct master_key *key;
	struct inbox *inbox;
};

extern const struct http_handlers join_api; /* their context is a struct join_offer */
