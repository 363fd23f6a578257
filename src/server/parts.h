/* Puts the parts of `control` together, in the same way for every role. */
#pragma once

#include "api/services.h"
#include "control/egress/gateways.h"
#include "control/sandboxes/execution/job.h"
#include "control/sessions/neighbours.h"

/* What the operator has set. It is borrowed for good. */
struct server_options {
	struct master_key master_key;
	const char *domain; /* under which sandboxes' ports have their names */
	uint64_t pool_size; /* spares of the seed */
	json_t *profiles;   /* by name */
	json_t *eligible;   /* selectors of the private ranges that a policy may open */
	int64_t ask_timeout_ms;
	int64_t history_kept_ms;     /* after a sandbox is deleted */
	json_t *aws_credentials;     /* settings as of an `aws` secret, or NULL */
	struct digest metrics_token; /* its digest, or empty */
};

/* What differs between one machine, a node and an API server. */
struct role_parts {
	struct db *db;
	struct node *node;
	struct peers *peers;
	struct handoff *handoff;
	struct image_publisher *publisher;
	struct secret_usage *secret_usage;
	struct secret_sync *secret_sync;
	int64_t change_poll_ms; /* for changes of which no notice has come; may be NEVER */
	int64_t audit_lag_ms;   /* until peers have written what they have counted */
	bool retries_failed_steps;
};

/* From the bottom up: a part is handed only those above it here, or an interface. */
struct parts {
	struct role_parts role;
	struct db *db;
	struct node *node;
	int64_t started_at;
	struct notifier *notifier;

	struct accounts accounts;
	struct quotas quotas;
	struct guest_calls guest_calls;

	struct histories histories;
	struct event_log *events;

	struct policies policies;
	struct secrets secrets;
	struct audit_log *audit;
	struct egress_contexts *egress;
	struct minter *minter;
	struct gateways gateways;

	struct volumes volumes;
	struct webhooks webhooks;

	struct images *images;
	struct collector *collector;
	struct templates templates;

	struct runners *runners;
	struct operations operations;
	struct idleness idleness;
	struct reclaimer reclaimer;
	struct timers timers;
	struct pools *pools;
	struct checkpoints *checkpoints;
	struct executor executor;
	struct sandboxes sandboxes;
	struct build_sandboxes build_sandboxes;
	struct storage storage;

	struct sessions sessions;
	struct watchers *watchers;
	struct neighbours neighbours;
	struct replays replays;
	struct differ differ;
	struct builds *builds;
	struct uploads *uploads;

	struct node_owner node_owner;
	struct services services; /* the role adds `nodes`, `relay` and its metrics */
};

/* Checks the master key against the database, and makes every part. `parts` must not move. */
int parts_open(struct parts *parts, const struct role_parts *role,
	       const struct server_options *options, struct error *err);

/* For a server that runs sandboxes: takes up what an earlier server has left unfinished, and starts
 * the timers and the pools. */
int parts_run_sandboxes(struct parts *parts, int64_t tick_ms, int64_t pool_review_ms,
			struct error *err);

/* For a server that looks after the records: starts purging old ones and collecting garbage. */
int parts_keep_records(struct parts *parts, int64_t collector_pause_ms, struct error *err);

/* Before the host goes down: suspends every sandbox, so that the next start wakes those that ran.
 */
int parts_hibernate(struct parts *parts, struct error *err);

/* Operations that fail from now on stay unfinished, for the next server. */
void parts_stop(struct parts *parts);
