/* The state that transfers to and from one bucket, and sweeps of it, have in common. */
#pragma once

#include "base/fiber.h"
#include "store/bucket/archive.h"
#include "store/bucket/index_cache.h"

struct archives {
	struct blobs *blobs;
	struct buffer master_key;
	struct semaphore in_flight; /* of pieces */
	struct semaphore sweeping;
	struct index_cache indexes; /* those that the last sweep kept */
};

struct bytes archives_master_key(const struct archives *archives);
