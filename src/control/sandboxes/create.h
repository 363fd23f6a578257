/* Accepts new sandboxes: checks the request, reserves room on the node, and queues the create. */
#pragma once

#include "control/sandboxes/sandboxes.h"
#include "control/volumes/mounts.h"
#include "store/tables/sandboxes/expiry.h"
#include "store/tables/sandboxes/ports.h"

struct sandbox_request {
	const char *template, *snapshot, *name, *workdir;      /* may be NULL */
	json_t *env, *metadata, *network_policy, *idle_policy; /* borrowed objects; may be NULL */
	json_t *volume_mounts;                                 /* likewise; see mounts.h */
	struct resources resources;                            /* each may be UNSET */
	struct scope scope;
	int64_t record_mib; /* 0 unless it is to be recorded */

	/* Each of these may be NULL. */
	const struct expiry_terms *expiry; /* a deadline, beside the idle policy */
	const struct port_defaults *ports;
	json_t *policy_wording; /* of `network_policy`: see control/egress/policies.h */
	json_t *given_options;  /* tells requests apart that have one idempotency key; not stored */
};

int sandboxes_create(struct sandboxes *sandboxes, const struct caller *caller,
		     const struct idempotency *idempotency, const struct sandbox_request *request,
		     struct operation *operation, struct error *err);

/* What a request asks of the node that is to serve it. */
struct create_needs {
	struct spare_order order;
	char platform[PLATFORM_SIZE]; /* empty if any will do */
	struct mount_needs mounts;
};

/* Finds that without creating anything. */
int sandboxes_describe_create(struct sandboxes *sandboxes, const struct caller *caller,
			      const struct sandbox_request *request, struct create_needs *needs,
			      struct error *err);

/* Inside a transaction: records a sandbox with its create, and reserves room for it. If that
 * transaction is not committed, end it and then call the second. */
int sandboxes_queue_create(struct sandboxes *sandboxes, struct sandbox *sandbox,
			   const char *snapshot_id, struct operation *operation, struct error *err);
void sandboxes_abandon_create(struct sandboxes *sandboxes, const char *sandbox_id);
/* Later in that transaction: stores those of the two that are not NULL. */
int sandbox_store_terms(struct db *db, const char *sandbox_id, const struct expiry_terms *expiry,
			const struct port_defaults *ports, struct error *err);
