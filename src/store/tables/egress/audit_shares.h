/* Keeps the audit log bounded without losing an event. A share that is full gives up its oldest
 * records, which are counted in summaries. A summary has the id of its first record, and stays for
 * as long as any record of its sandbox does. */
#pragma once

#include "store/tables/egress/audit.h"

#define AUDIT_BATCH_MAX 32

struct audit_limits {
	int64_t per_share, in_all; /* of whole records */
	/* Summaries in each share that keep their endpoint. Up to 1.5 times as many keep their
	 * host, and up to twice as many their rule. */
	int64_t summaries;
};

/* A sandbox's records have a lock apart from its own, so that a flood delays nothing else. */
struct lock_name audit_lock_name(const char *sandbox_id);

/* The records are one sandbox's, and AUDIT_BATCH_MAX at most. */
int audit_append(struct db *db, const struct audit_record *const *records, size_t count,
		 const struct audit_limits *limits, struct error *err);

int audit_count_summaries(struct db *db, int64_t *count, struct error *err);

/* These two take many short transactions of their own. The largest shares are trimmed first. */
int audit_trim(struct db *db, const struct audit_limits *limits, struct error *err);
int audit_purge(struct db *db, int64_t last_written_before, struct error *err);
