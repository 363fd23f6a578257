/* The file in a node's state folder that says who it is, and in which cluster. A node destroys what
 * its database does not know, so it must never meet another's. */
#pragma once

#include "base/encoding.h"
#include "base/error.h"
#include "base/id.h"

#define SQLITE_FILE "airlock.db"

bool node_identity_exists(void);

/* Gives it an id if it has none. */
int node_identity_ensure(const struct digest *cluster, struct id *node_id, struct error *err);
int node_identity_save(const struct digest *cluster, const struct id *node_id, struct error *err);
