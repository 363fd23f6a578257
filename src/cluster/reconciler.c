#include "cluster/reconciler.h"

#include "base/log.h"
#include "store/tables/sandboxes/snapshots.h"
#include "store/tables/templates/builds.h"

#define LEASES_PER_TIDYING 4
#define TIDYING_RETRIED_AFTER SECONDS(2)
#define TIDYING_WAITS SECONDS(1) /* for an API server to remove the records */

static void complain(const char *doing, const struct error *err)
{
	if (err->kind != ERR_UNAVAILABLE) /* the lease's renewal says that once */
		log_warning("%s: %s", doing, err->text);
}

static void review_connections_forever(void *arg)
{
	struct reconciler *reconciler = arg;
	int64_t interval = reconciler->membership->lease_ms / RENEWALS_PER_LEASE;
	for (;;) {
		ticker_wait(reconciler->key_revoked, interval);
		connections_review(reconciler->connections, NULL);
	}
}

/* This is for notices that were lost. It is rare, because every node does it. */
static void look_for_operations_forever(void *arg)
{
	struct reconciler *reconciler = arg;
	while (fiber_sleep(reconciler->membership->lease_ms)) {
		struct error err;
		if (operations_kick(reconciler->operations, ON_NODE_QUEUED, &err) < 0)
			complain("look for operations", &err);
	}
}

/* A sandbox's runner reads its record again before it destroys anything. */
static int tidy_sandboxes(struct reconciler *reconciler, const struct strings *held,
			  struct error *err)
{
	struct operations *operations = reconciler->operations;
	bool checks_all = reconciler->must_check_all;
	reconciler->must_check_all = false;
	scoped(strings) own = { 0 };
	if (sandboxes_of_node(reconciler->db, operations->node_id, ON_NODE_ALL, &own, err) < 0) {
		reconciler->must_check_all |= checks_all;
		return -1;
	}
	strings_sort(&own);
	for (size_t i = 0; i < held->count; i++)
		if (checks_all || !strings_contain_sorted(&own, held->items[i]))
			runners_kick(operations->runners, held->items[i]);
	return operations_kick(operations, ON_NODE_UNARCHIVED, err);
}

static int tidy_snapshots(struct reconciler *reconciler, const struct strings *held,
			  struct error *err)
{
	for (size_t i = 0; i < held->count; i++) {
		scoped(snapshot) snapshot = { 0 };
		if (snapshot_find(reconciler->db, held->items[i], &snapshot, err) == 0)
			continue;
		if (err->kind != ERR_NOT_FOUND ||
		    images_drop_snapshot(reconciler->images, held->items[i], err) < 0)
			return -1;
	}
	return 0;
}

/* The inventory is for placing sandboxes and has a limit, so the images of layers stay out of it.
 */
static int tidy_images(struct reconciler *reconciler, const struct strings *held, struct error *err)
{
	scoped(strings) kept = { 0 }, usable = { 0 };
	if (images_drop_unrecorded(reconciler->images, held, &kept, err) < 0)
		return -1;
	if (image_list_of_variants(reconciler->db, &usable, err) < 0)
		return -1;
	strings_sort(&usable);
	for (size_t i = 0; i < held->count; i++) {
		const char *image = held->items[i];
		if (strings_contain_sorted(&kept, image) && strings_contain_sorted(&usable, image))
			inventory_add(reconciler->inventory, image);
		else
			inventory_remove(reconciler->inventory, image);
	}
	return 0;
}

static int tidy(struct reconciler *reconciler, struct error *err)
{
	scoped(holdings) held = { 0 };
	if (holdings_list(&held, err) < 0 || tidy_sandboxes(reconciler, &held.sandboxes, err) < 0 ||
	    tidy_snapshots(reconciler, &held.snapshots, err) < 0)
		return -1;
	if (tidy_images(reconciler, &held.images, err) < 0)
		return -1;
	return cache_shrink(reconciler->cache, err);
}

static void tidy_forever(void *arg)
{
	struct reconciler *reconciler = arg;
	for (;;) {
		struct error err;
		bool has_failed = tidy(reconciler, &err) < 0;
		if (has_failed)
			complain("tidy the node", &err);
		int64_t usual = LEASES_PER_TIDYING * reconciler->membership->lease_ms;
		ticker_wait(&reconciler->tidying, has_failed ? TIDYING_RETRIED_AFTER : usual);
		if (!reconciler->must_check_all)
			fiber_sleep(TIDYING_WAITS);
	}
}

int reconciler_start(struct reconciler *reconciler, struct error *err)
{
	reconciler->must_check_all = true;
	if (fiber_spawn(review_connections_forever, reconciler, err) < 0)
		return -1;
	if (fiber_spawn(look_for_operations_forever, reconciler, err) < 0)
		return -1;
	return fiber_spawn(tidy_forever, reconciler, err);
}

void reconciler_check_all(struct reconciler *reconciler)
{
	reconciler->must_check_all = true;
	ticker_hasten(&reconciler->tidying);
}
