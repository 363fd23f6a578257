#include "cluster/reaper.h"

#include "base/log.h"
#include "cluster/notices.h"
#include "store/tables/cluster/placement.h"

#define THOROUGH_EVERY 10 /* rounds */
#define SWEPT_AT_LEAST_EVERY MINUTES(10)

/* After an outage of the database every lease has run out, so the nodes get a whole one to return.
 */
static int expire_leases(struct reaper *reaper, bool *has_lost_any, struct error *err)
{
	*has_lost_any = false;
	if (!membership_is_steady(reaper->membership))
		return 0;
	scoped(strings) names = { 0 };
	if (members_expire(reaper->db, reaper->membership->lease_ms, &names, err) < 0)
		return -1;
	if (!names.count)
		return 0;
	for (size_t i = 0; i < names.count; i++)
		log_warning("the node %s is lost", names.items[i]);
	fleet_forget(reaper->fleet);
	notice_send(reaper->membership->notices, API_SERVERS, NOTIFY_NODES, "");
	*has_lost_any = true;
	return 0;
}

static int reap(struct reaper *reaper, bool is_thorough, struct error *err)
{
	bool has_lost_any;
	if (expire_leases(reaper, &has_lost_any, err) < 0)
		return -1;
	is_thorough = is_thorough || has_lost_any;
	scoped(strings) ids = { 0 };
	if (orphans_list(reaper->db, is_thorough, &ids, err) < 0)
		return -1;
	if (is_thorough && orphans_fail_work(reaper->db, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++)
		if (orphans_resolve(reaper->orphans, ids.items[i], err) < 0)
			return error_wrap(err, "%s", ids.items[i]);
	return 0;
}

static void reap_forever(void *arg)
{
	struct reaper *reaper = arg;
	uint64_t changes_seen = 0;
	for (uint64_t rounds = 0;; rounds++) {
		uint64_t changes = fleet_times_forgotten(reaper->fleet);
		bool is_thorough = rounds % THOROUGH_EVERY == 0 || changes != changes_seen;
		changes_seen = changes;
		struct error err;
		if (reap(reaper, is_thorough, &err) < 0 && err.kind != ERR_UNAVAILABLE)
			log_error("look after lost nodes: %s", err.text);
		ticker_wait(reaper->nodes_changed,
			    reaper->membership->lease_ms / RENEWALS_PER_LEASE);
	}
}

static void sweep_forever(void *arg)
{
	struct reaper *reaper = arg;
	while (fiber_sleep(lesser(reaper->sweep_after_ms, SWEPT_AT_LEAST_EVERY))) {
		scoped(strings) kept = { 0 };
		struct error err;
		if (archives_list_known(reaper->db, &kept, &err) < 0 ||
		    remote_store_sweep(reaper->remote, &kept, reaper->sweep_after_ms, &err) < 0)
			log_warning("sweep the bucket: %s", err.text);
	}
}

int reaper_start(struct reaper *reaper, struct error *err)
{
	if (fiber_spawn(reap_forever, reaper, err) < 0)
		return -1;
	return fiber_spawn(sweep_forever, reaper, err);
}
