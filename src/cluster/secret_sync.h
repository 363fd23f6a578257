/* Keeps secrets consistent across a cluster. Rate limits are counted in the database. A withdrawal
 * changes a mark there, which each node polls for as long as it has secrets in use. */
#pragma once

#include "control/egress/secret_sync.h"
#include "control/egress/secret_usage.h"

struct secret_sync *secret_sync_new_in_cluster(struct db *db, struct secret_usage *usage);
