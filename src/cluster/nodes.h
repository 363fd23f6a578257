/* The operator's view of a cluster's nodes, and the changes to them. */
#pragma once

#include "cluster/notices.h"
#include "control/sandboxes/nodes.h"

struct nodes *nodes_new_in_cluster(struct db *db, struct fleet *fleet, struct notices *notices);
