/* Reads what the operator has said about the cluster, before root is given up. */
#pragma once

#include "cluster/membership.h"
#include "command/flags.h"
#include "node/remote/remote_store.h"

struct cluster_flags {
	const char *role, *database, *blobs, *peer_listen, *advertise, *join_token, *name,
		*admin_key;
	uint64_t lease, sweep_after, cache_mib;
	bool drain_on_exit;
};

// clang-format off
#define STORAGE_FLAGS(flags) FLAGS( \
	{ "database", 0, "URL", "A cluster's PostgreSQL: postgres://...", .text = &(flags).database }, \
	{ "blobs", 0, "URL", "Its bucket: s3://BUCKET[/PREFIX][?region=R&endpoint=URL]", .text = &(flags).blobs })
#define CLUSTER_FLAGS(flags) FLAGS( \
	{ "role", 0, "ROLE", "api or node, in a cluster (default: both, on one machine)", .text = &(flags).role }, \
	{ "peer-listen", 0, "HOST:PORT", "Where other members reach it (default: 127.0.0.1:7443)", .text = &(flags).peer_listen }, \
	{ "advertise", 0, "HOST:PORT", "What they dial, if that differs", .text = &(flags).advertise }, \
	{ "join-token", 0, "FILE", "What a node shows to join", .text = &(flags).join_token }, \
	{ "name", 0, "NAME", "In lists of nodes (default: the host's)", .text = &(flags).name }, \
	{ "lease", 0, "SECONDS", "How long a node may be silent (default: 15)", .number = &(flags).lease }, \
	{ "admin-key", 0, "FILE", "An API server's first admin key", .text = &(flags).admin_key }, \
	{ "sweep-after", 0, "SECONDS", "Age at which unused objects leave the bucket (default: 3600)", .number = &(flags).sweep_after }, \
	{ "cache-size", 0, "SIZE", "For a node's copies of what the bucket has (default: half its disk)", .mib = &(flags).cache_mib }, \
	{ "drain-on-exit", 0, NULL, "A node that is stopped hands its sandboxes to others", .on = &(flags).drain_on_exit })
// clang-format on

struct cluster_setup {
	struct membership membership;
	struct db *db; /* NULL on one machine */
	struct blobs *blobs;
	struct remote_store *remote; /* once the master key is known */
	int64_t sweep_after_ms;
	uint64_t cache_mib;
	int peer_listener;
	struct buffer join_token;
	bool drains_on_exit;
};

int cluster_setup_open_storage(const struct cluster_flags *flags, struct cluster_setup *setup,
			       struct error *err);
int cluster_setup_read(const struct cluster_flags *flags, struct cluster_setup *setup,
		       struct error *err);
