#include "store/tables/retention.h"

#include "base/clock.h"
#include "store/tables/egress/approvals.h"
#include "store/tables/egress/audit_shares.h"
#include "store/tables/history/events.h"
#include "store/tables/history/history_bounds.h"
#include "store/tables/sandboxes/operations.h"
#include "store/tables/sandboxes/sessions.h"
#include "store/tables/sandboxes/watchers.h"
#include "store/tables/templates/build_drafts.h"
#include "store/tables/templates/build_uploads.h"
#include "store/tables/templates/builds.h"

#define REPLAYS_KEPT HOURS(24)
#define AUDIT_KEPT HOURS(24 * 30)
#define SESSIONS_KEPT HOURS(24)
#define OPERATIONS_KEPT HOURS(24 * 7)
#define EVENTS_KEPT HOURS(24 * 7)
#define EVENTS_PER_ORG 100000
#define STEPS_PER_KIND 10000
#define STEPS_IN_ALL 5000000
#define OUTPUT_IN_ALL MIB(4096)

int retention_purge(struct db *db, int64_t now, int64_t history_kept_ms, struct error *err)
{
	if (idempotency_record_purge(db, now - REPLAYS_KEPT, err) < 0 ||
	    session_purge(db, now - SESSIONS_KEPT, err) < 0 ||
	    operation_purge(db, now - OPERATIONS_KEPT, err) < 0 ||
	    build_purge(db, now - OPERATIONS_KEPT, err) < 0)
		return -1;
	if (build_draft_purge(db, now, err) < 0 || build_upload_purge(db, now, err) < 0 ||
	    watcher_record_purge(db, now, err) < 0 || approval_purge(db, now, err) < 0)
		return -1;
	if (events_purge(db, now - EVENTS_KEPT, EVENTS_PER_ORG, err) < 0)
		return -1;
	const struct history_bounds bounds = { history_kept_ms, STEPS_PER_KIND, STEPS_IN_ALL,
					       OUTPUT_IN_ALL };
	if (histories_trim(db, &bounds, now, err) < 0)
		return -1;
	/* A history shows each step's egress from the audit log. */
	return audit_purge(db, now - greater(AUDIT_KEPT, history_kept_ms), err);
}
