/* The relay of a cluster's API server. */
#pragma once

#include "api/relay/relay.h"
#include "cluster/locator.h"
#include "cluster/node_links.h"

struct relay *relay_to_nodes(const struct locator *locator, struct node_links *links);
