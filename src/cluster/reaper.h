/* An API server's periodic work: it declares silent nodes lost, resolves their orphans, and sweeps
 * the bucket. */
#pragma once

#include "cluster/membership.h"
#include "cluster/orphans.h"
#include "node/remote/remote_store.h"

struct reaper {
	struct db *db;
	const struct membership *membership;
	struct fleet *fleet;
	const struct orphans *orphans;
	struct ticker *nodes_changed;
	struct remote_store *remote;
	int64_t sweep_after_ms; /* the age at which an unused object leaves the bucket */
};

int reaper_start(struct reaper *reaper, struct error *err);
