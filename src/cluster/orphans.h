/* An orphan is a sandbox whose node is lost. An API server never starts one anew: a sandbox that
 * was not archived may still run where it was, and so stays that node's until an operator says
 * otherwise. */
#pragma once

#include "cluster/notices.h"
#include "control/common/notifier.h"
#include "control/templates/collector.h"

struct orphans {
	struct db *db;
	struct fleet *fleet;
	struct notifier *notifier;
	struct collector *collector;
	struct notices *notices;
};

/* If the sandbox has no live node, this gives it one, or else ends its operations. */
int orphans_resolve(const struct orphans *orphans, const char *sandbox_id, struct error *err);
