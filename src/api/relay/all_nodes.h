/* Puts one request to all of a cluster's nodes at once, and collects their replies. */
#pragma once

#include "cluster/node_links.h"
#include "http/server.h"

struct node_poll {
	struct fleet *fleet;
	struct node_links *links;
	struct http_call *call;
	int64_t deadline;
};

/* Fills `replies` as `ask_all` in relay.h describes. */
int ask_all_nodes(const struct node_poll *poll, json_t *replies, struct error *err);
