/* A member's connections to nodes. Idle ones are kept for the next request, and those in use
 * are cut when their node is lost. */
#pragma once

#include "cluster/fleet.h"
#include "http/tls.h"

struct node_links;
struct node_links *node_links_open(struct fleet *fleet, SSL_CTX *identity, struct error *err);

struct node_link {
	struct stream *stream;
	char node_id[ID_SIZE];
	int64_t idle_since;
	struct node_link *prev, *next;
};

/* The node at the other end has proved that it is the one with this id. */
struct node_link *node_links_take(struct node_links *links, const char *node_id, struct error *err);
void node_links_give_back(struct node_links *links, struct node_link *link, bool is_reusable);
