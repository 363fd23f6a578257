#include "control/garbage.h"

#include "base/log.h"
#include "control/cluster.h"
#include "control/images.h"
#include "store/snapshots.h"

#define COLLECTED_EVERY MINUTES(1)

static int collect(struct control *control, struct error *err)
{
	scoped(strings) ids = { 0 };
	if (images_collect(control, err) < 0)
		log_warning("collect images: %s", err->text);
	if (snapshot_list_collectable(control->db, &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		scoped(transaction) transaction = { 0 };
		if (control->node->ops->drop_snapshot(control->node, ids.items[i], err) < 0 ||
		    session_purge_all(control->db, ids.items[i], err) < 0 ||
		    transaction_begin(&transaction, control->db, LAZY, err) < 0 ||
		    snapshot_remove(control->db, ids.items[i], err) < 0 ||
		    transaction_commit(&transaction, err) < 0)
			return -1;
		json_object_del(control->checked_snapshots, ids.items[i]);
		garbage_collect_here(control); /* it may have been the last to need an image */
	}
	return 0;
}

static void collect_forever(void *arg)
{
	struct control *control = arg;
	for (;;) {
		struct error err;
		if (collect(control, &err) < 0)
			log_warning("collect snapshots: %s", err.text);
		if (control->cluster) /* a whole cluster's deletes would keep it running */
			fiber_sleep(500);
		round_await(&control->collecting, COLLECTED_EVERY);
	}
}

int garbage_start(struct control *control, struct error *err)
{
	return control_is(control, ROLE_NODE) ? 0 : fiber_spawn(collect_forever, control, err);
}

void garbage_collect_soon(struct control *control)
{
	if (!control_is(control, ROLE_NODE)) {
		garbage_collect_here(control);
		return;
	}
	members_tell(control, API_SERVERS, NOTICE_GARBAGE, "");
	round_hasten(&control->cluster->tidying);
}

void garbage_collect_here(struct control *control)
{
	round_hasten(&control->collecting);
}
