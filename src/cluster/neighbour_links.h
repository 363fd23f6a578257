/* Carries a connection between two sandboxes from one's node to the other's, as a CONNECT. The
 * first node has checked the policy. API servers pass their clients' requests to the same listener,
 * so the grant is signed with the master key. */
#pragma once

#include "cluster/locator.h"
#include "cluster/node_links.h"
#include "control/common/vault.h"
#include "control/sessions/neighbours.h"
#include "http/h1.h"

struct neighbour_links {
	struct neighbour_router router;
	const struct locator *locator;
	struct node_links *links;
	const struct master_key *master_key;
	const char *own_node_id;
};

/* Sets `router`. The caller fills in the rest. */
void neighbour_links_init(struct neighbour_links *links);

/* False unless this is a request that another node has made by `router`. */
bool neighbour_links_read_grant(const struct neighbour_links *links, const struct h1_head *request,
				struct grant *grant);
int neighbour_links_status_of(const struct error *refusal);
