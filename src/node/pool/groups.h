/* The pool's bookkeeping: which spares there are, which one to make next, and which one to give
 * up first. Nothing here waits, or starts or ends a machine. */
#pragma once

#include "node/machine/machine.h"

struct spare {
	struct machine machine;
	struct spare *next;
};

/* The spares of one image, size and snapshot. */
struct spare_group {
	struct spare_order order;
	uint64_t required; /* the part of the order's count that is not optional */
	/* A standby group has one spare that is only loaded. It serves when the warm group of the
	 * same order is empty, since loading takes a fraction of the time that warming does. */
	bool is_standby;

	struct spare *spares; /* from the oldest */
	struct spare_counts counts;
	bool snapshot_is_verified;
	int64_t retry_at, retry_after; /* after a spare has failed to start */
	struct spare_group *next;
};

struct spare_groups {
	const struct host *host;
	struct spare_group *first;
};

/* The orders replace all earlier ones. */
void groups_order(struct spare_groups *groups, const struct spare_order *orders, size_t count);
struct spare_group *groups_find(const struct spare_groups *groups, const struct spare_order *order,
				bool is_standby);
void groups_drop_unwanted(struct spare_groups *groups); /* frees those that nothing needs */

/* The group that most needs another spare and has room for it, or NULL. */
struct spare_group *groups_choose_to_fill(const struct spare_groups *groups);

/* Each takes a spare out of its group for the caller to destroy, or returns NULL. The first takes
 * only one that is dead, no longer ordered, or in the way. */
struct spare *groups_take_surplus(struct spare_groups *groups);
struct spare *groups_take_least_wanted(struct spare_groups *groups);

struct manifest group_manifest(const struct spare_group *group, const struct host *host);
struct spare *group_find_alive(const struct spare_group *group); /* the oldest, or NULL */
void group_add(struct spare_group *group, struct spare *spare);
struct spare *group_take(struct spare_group *group, struct spare *spare);
void group_note_failure(struct spare_group *group); /* puts the next try off */
