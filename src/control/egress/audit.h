/* The audit log: counts events in memory, and writes them out a few times a second. */
#pragma once

#include "control/accounts/caller.h"
#include "control/common/peers.h"
#include "node/node.h"
#include "store/tables/egress/audit_shares.h"

#define AUDIT_WRITTEN_EVERY 250

struct audit_log;

/* `peer_lag_ms` is how long a peer may take to write an event that it has counted. */
struct audit_log *audit_log_open(struct db *db, struct peers *peers, int64_t peer_lag_ms,
				 struct error *err);
/* For the servers that keep records: trims the whole log from now on, whoever writes it. */
int audit_log_keep_bounded(struct audit_log *log, struct error *err);
void audit_log_flush(struct audit_log *log);
void audit_log_wake_readers(struct audit_log *log); /* after a peer has written */
bool audit_log_is_failing(const struct audit_log *log);

/* Counts an event in memory, without waiting. */
void audit_log_add(struct audit_log *log, const struct audit_subject *who,
		   const struct egress_event *event);

/* Waits until the events that have happened so far can be queried. */
void audit_catch_up(struct audit_log *log);

/* If no record matches, this waits until the deadline for one that does. */
int audit_query(struct audit_log *log, const struct caller *caller,
		const struct audit_filter *filter, const struct page *page, int64_t deadline,
		struct records *records, struct error *err);
