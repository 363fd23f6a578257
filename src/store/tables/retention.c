#include "store/tables/retention.h"

#include "base/clock.h"
#include "store/tables/approvals.h"
#include "store/tables/audit_shares.h"
#include "store/tables/build_drafts.h"
#include "store/tables/build_uploads.h"
#include "store/tables/builds.h"
#include "store/tables/operations.h"
#include "store/tables/sessions.h"
#include "store/tables/watchers.h"

#define REPLAYS_KEPT HOURS(24)
#define AUDIT_KEPT HOURS(24 * 30)
#define SESSIONS_KEPT HOURS(24)
#define OPERATIONS_KEPT HOURS(24 * 7)

int retention_purge(struct db *db, int64_t now, struct error *err)
{
	if (idempotency_record_purge(db, now - REPLAYS_KEPT, err) < 0 ||
	    session_purge(db, now - SESSIONS_KEPT, err) < 0 ||
	    operation_purge(db, now - OPERATIONS_KEPT, err) < 0 ||
	    build_purge(db, now - OPERATIONS_KEPT, err) < 0)
		return -1;
	if (build_draft_purge(db, now, err) < 0 || build_upload_purge(db, now, err) < 0 ||
	    watcher_record_purge(db, now, err) < 0 || approval_purge(db, now, err) < 0)
		return -1;
	return audit_purge(db, now - AUDIT_KEPT, err);
}
