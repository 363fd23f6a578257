#include "cluster/membership.h"

#include <unistd.h>

#include "base/log.h"

#define REPORT_LOOKED_AT_EVERY 200
#define LAST_NOTICE_LEAVES_IN SECONDS(1)

static json_t *write_empty_report(void *context)
{
	return json_object();
}

static void do_nothing(void *context)
{
}

const struct member_hooks member_hooks_none = { write_empty_report, do_nothing, do_nothing };

/* The transaction waits its turn behind whoever is still handling this node's orphans. */
static int enter(struct membership *membership, struct error *err)
{
	struct db *db = membership->db;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, membership->self.id, err) < 0 ||
	    member_enter(db, &membership->self, err) < 0 ||
	    transaction_commit(&transaction, err) < 0 ||
	    member_renew(db, &membership->self, err) < 0)
		return -1;
	notice_send(membership->notices, API_SERVERS, NOTIFY_NODES, "");
	return 0;
}

static int rejoin(struct membership *membership, struct error *err)
{
	scoped(member) known = { 0 };
	if (member_find(membership->db, membership->self.id, &known, err) < 0 &&
	    err->kind != ERR_NOT_FOUND)
		return -1;
	if (known.id[0] && known.joined_at != membership->self.joined_at) {
		log_error("another process has joined with this node's id, from %s: was the data "
			  "folder copied?",
			  known.address);
		_exit(1); /* at once, before it acts on what is now the other's */
	}
	if (enter(membership, err) < 0)
		return -1;
	log_warning("the cluster had given this member up; it has joined again");
	membership->hooks.on_rejoin(membership->hooks.context);
	return 0;
}

static int renew_or_rejoin(struct membership *membership, struct error *err)
{
	if (member_renew(membership->db, &membership->self, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND || membership->has_left)
		return -1;
	return rejoin(membership, err);
}

static int renew(struct membership *membership, struct error *err)
{
	bool was_draining = membership->self.is_draining;
	int64_t began = now_ms();
	if (renew_or_rejoin(membership, err) < 0)
		return -1;
	bool had_gap = began - membership->renewed_at > membership->lease_ms / 2;
	if (!membership->steady_since || had_gap)
		membership->steady_since = now_ms();
	membership->renewed_at = began;
	if (membership->self.is_draining != was_draining)
		membership->hooks.on_drain_change(membership->hooks.context);
	return 0;
}

/* Returns whether the report has changed. */
static bool update_report(struct membership *membership)
{
	json_auto_t *old = membership->self.report;
	membership->self.report = membership->hooks.write_report(membership->hooks.context);
	return !json_equal(old, membership->self.report);
}

/* Logs only the first failure of a series, and its end. Returns whether this renewal has failed. */
static bool renew_and_log(struct membership *membership, bool was_failing)
{
	struct error err;
	bool has_failed = renew(membership, &err) < 0;
	if (has_failed && !was_failing)
		log_warning("renew the lease: %s", err.text);
	if (was_failing && !has_failed)
		log_info("the lease is renewed again");
	return has_failed;
}

static void renew_forever(void *arg)
{
	struct membership *membership = arg;
	bool is_failing = false;
	bool is_hastened = false;
	while (!membership->has_left) {
		bool has_changed = update_report(membership);
		int64_t due = membership->renewed_at + membership->lease_ms / RENEWALS_PER_LEASE;
		if (has_changed || is_hastened || is_failing || now_ms() >= due)
			is_failing = renew_and_log(membership, is_failing);
		is_hastened = ticker_wait(&membership->renewals, REPORT_LOOKED_AT_EVERY);
	}
}

int membership_begin(struct membership *membership, const struct member_hooks *hooks,
		     struct error *err)
{
	membership->hooks = *hooks;
	update_report(membership);
	membership->self.joined_at = wall_ms();
	if (enter(membership, err) < 0)
		return -1;
	return fiber_spawn(renew_forever, membership, err);
}

void membership_renew_soon(struct membership *membership)
{
	ticker_hasten(&membership->renewals);
}

void membership_report_now(struct membership *membership)
{
	struct error err;
	update_report(membership);
	if (renew(membership, &err) == 0)
		notice_send(membership->notices, API_SERVERS, NOTIFY_NODES, "");
}

bool membership_is_steady(const struct membership *membership)
{
	int64_t now = now_ms();
	return membership->steady_since && now - membership->steady_since >= membership->lease_ms &&
	       now - membership->renewed_at <= membership->lease_ms / 2;
}

void membership_end(struct membership *membership)
{
	struct error err;
	membership->has_left = true;
	if (member_give_up(membership->db, membership->self.id, &err) < 0)
		log_warning("give the lease up: %s", err.text);
	notice_send(membership->notices, API_SERVERS, NOTIFY_NODES, "");
	notices_flush(membership->notices, deadline_in(LAST_NOTICE_LEAVES_IN));
}
