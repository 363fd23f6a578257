/* Takes snapshots of the local node's sandboxes, and rolls sandboxes back to them. node/node.h
 * describes the calls. */
#pragma once

#include "node/local/table.h"

int local_reserve_fork(struct sandbox_table *table, const char *id, const char *snapshot_id,
		       const struct strings *children, struct error *err);
int local_snapshot(struct sandbox_table *table, const char *id, const struct snapshot_order *order,
		   struct snapshot_report *report, struct error *err);
int local_roll_back(struct sandbox_table *table, const char *id, const char *snapshot_id,
		    struct error *err);
