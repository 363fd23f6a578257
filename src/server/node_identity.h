/* The file in a node's state folder that names the node and its cluster. A node destroys whatever
 * its database does not know, so it must never start on another cluster's database. */
#pragma once

#include "base/encoding.h"
#include "base/error.h"
#include "base/id.h"

#define SQLITE_FILE "airlock.db"

bool node_identity_exists(void);

/* Reads the node's id and checks the cluster. On the first start, it makes an id and saves both. */
int node_identity_ensure(const struct digest *cluster, struct id *node_id, struct error *err);
int node_identity_save(const struct digest *cluster, const struct id *node_id, struct error *err);
