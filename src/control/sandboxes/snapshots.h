/* Snapshots and rollbacks as callers see them. */
#pragma once

#include "control/sandboxes/sandboxes.h"
#include "store/tables/sandboxes/snapshots.h"

struct snapshot_request {
	enum snapshot_tier tier;
	const char *label; /* may be NULL */
	bool with_memory;
};

int snapshots_take(struct sandboxes *sandboxes, const struct caller *caller,
		   const struct idempotency *idempotency, const char *sandbox_id,
		   const struct snapshot_request *request, struct operation *operation,
		   struct error *err);

int snapshots_roll_back(struct sandboxes *sandboxes, const struct caller *caller,
			const struct idempotency *idempotency, const char *sandbox_id,
			const char *name, bool restart, struct operation *operation,
			struct error *err);

struct snapshot_schedule {
	int64_t interval_ms, keep;
	bool with_memory;
};

/* No schedule ends the periodic snapshots. */
int snapshots_schedule(struct sandboxes *sandboxes, const struct caller *caller,
		       const struct idempotency *idempotency, const char *sandbox_id,
		       const struct snapshot_schedule *schedule, struct operation *operation,
		       struct error *err);

/* `name` is an id or a label. In these, `sandbox_id` is empty for any sandbox's. */
int snapshots_get(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		  const char *name, struct snapshot *snapshot, struct error *err);
/* Keeps a snapshot that has been found from being deleted before this transaction ends. */
int snapshots_hold(struct db *db, struct snapshot *snapshot, struct error *err);

int snapshots_list(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		   const struct page *page, struct records *snapshots, struct error *err);
int snapshots_delete(struct sandboxes *sandboxes, const struct caller *caller,
		     const char *sandbox_id, const char *name, struct error *err);

/* Inside a transaction: records a snapshot that is yet to be taken, and queues `operation`. */
int snapshot_queue(struct db *db, const struct sandbox *sandbox,
		   const struct snapshot_request *request, struct operation *operation,
		   const json_t *arguments, struct error *err);

/* Copies the settings that a sandbox which is made from the snapshot starts with. */
void snapshot_describe_sandbox(struct snapshot *snapshot, const struct sandbox *sandbox);
