/* An API server's stand-in for a node. It describes all of the cluster's nodes as one, and runs
 * nothing: a request that needs a real node is relayed, and gets here only if there is none. */
#pragma once

#include "cluster/fleet.h"

struct node *fleet_node_new(struct fleet *fleet, const char *member_id);
