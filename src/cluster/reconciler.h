/* Keeps a node in line with the database. It polls for what no notice has told it, and drops the
 * files of whatever the cluster has deleted or moved. */
#pragma once

#include "cluster/cache.h"
#include "cluster/membership.h"
#include "control/sessions/connections.h"

struct reconciler {
	struct db *db;
	const struct membership *membership;
	struct operations *operations;
	struct connections *connections;
	struct images *images;
	struct inventory *inventory;
	struct ticker *key_revoked;
	const struct cache *cache;

	/* Its own state: */
	struct ticker tidying;
	bool must_check_all; /* of the sandboxes on this node, and not only the strays */
};

int reconciler_start(struct reconciler *reconciler, struct error *err);
void reconciler_check_all(struct reconciler *reconciler); /* as after this node was lost */
