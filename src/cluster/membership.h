/* This process as a member of a cluster. It holds a lease, which it renews several times in each
 * term, and sends its report along. A member whose lease has run out is lost until it rejoins. */
#pragma once

#include "base/ticker.h"
#include "cluster/notices.h"
#include "store/tables/cluster/members.h"

#define RENEWALS_PER_LEASE 5

/* What a member's role adds. */
struct member_hooks {
	json_t *(*write_report)(void *context); /* the caller owns it */
	void (*on_rejoin)(void *context);
	void (*on_drain_change)(void *context);
	void *context;
};

/* For a member that runs no sandbox, and so has nothing to report or to do. */
extern const struct member_hooks member_hooks_none;

struct membership {
	struct db *db;
	struct member self;
	int64_t lease_ms;
	struct notices *notices;

	/* Its own state: */
	struct member_hooks hooks;
	int64_t renewed_at, steady_since;
	struct ticker renewals;
	bool has_left;
};

int membership_begin(struct membership *membership, const struct member_hooks *hooks,
		     struct error *err);
void membership_renew_soon(struct membership *membership);
void membership_report_now(struct membership *membership);

/* Whether this member has renewed without a gap for a whole lease, and so may judge the others. */
bool membership_is_steady(const struct membership *membership);

/* A node that has suspended its sandboxes gives its lease up, so that others take them at once. */
void membership_end(struct membership *membership);
