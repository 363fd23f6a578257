/* A node's hand-off: it archives the sandboxes that are at rest in the bucket, fetches those that
 * it is given, and passes on those that it cannot run. Before an archived sandbox runs again, the
 * node commits that the archive is out of date. */
#pragma once

#include "cluster/drainer.h"
#include "cluster/notices.h"
#include "cluster/report.h"
#include "control/sandboxes/handoff.h"

struct node_handoff {
	struct handoff handoff; /* from node_handoff_of */
	struct node *node;
	const struct member *self;
	struct runners *runners;
	struct fleet *fleet;
	struct remote_store *remote;
	struct inventory *inventory;
	const struct reporter *reporter;
	struct notices *notices;
	const struct planned_move *planned;
	struct ticker *tidying;
};

struct handoff node_handoff_of(const struct member *self);
