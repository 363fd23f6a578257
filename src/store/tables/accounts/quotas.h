/* What an organisation may have, and what it has. */
#pragma once

#include "base/id.h"
#include "base/lookup.h"
#include "store/sql/table.h"

struct amounts {
	int64_t sandboxes;
	int64_t running, vcpu, memory_mib; /* of the sandboxes in memory, or on their way there */
	int64_t volumes, volume_mib;       /* a volume counts with its limit, or else its usage */
};

#define NO_LIMIT (-1)
#define NO_LIMITS { NO_LIMIT, NO_LIMIT, NO_LIMIT, NO_LIMIT, NO_LIMIT, NO_LIMIT }
struct quota {
	char org_id[ID_SIZE];
	struct amounts most;
	struct amounts used; /* counters, but for the two of volumes */
};

/* Whoever counts holds this lock shared, and whoever sets a quota exclusively. */
struct lock_name quota_lock_name(const char *org_id);

/* Adds to the counters, if the organisation has a quota. Its row then stays locked, so that of two
 * transactions the second sees what the first has taken. */
int quota_count(struct db *db, const char *org_id, const struct amounts *change, struct error *err);

int quota_put(struct db *db, const struct quota *quota, struct error *err);

/* An organisation whose quota is absent gets one without limits. */
enum lookup quota_find(struct db *db, const char *org_id, struct quota *quota, struct error *err);
/* Each fills in its own part of `used`. */
int quota_measure_volumes(struct db *db, const char *org_id, struct amounts *used,
			  struct error *err);
int quota_measure(struct db *db, const char *org_id, struct amounts *used, struct error *err);
