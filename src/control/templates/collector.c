#include "control/templates/collector.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/ticker.h"
#include "store/tables/sandboxes/sessions.h"
#include "store/tables/sandboxes/snapshots.h"

#define COLLECTED_EVERY MINUTES(1)

struct collector {
	struct db *db;
	struct images *images;
	struct peers *peers;
	int64_t pause_ms;
	struct ticker ticker;
};

struct collector *collector_new(struct db *db, struct images *images, struct peers *peers)
{
	struct collector *collector = xzalloc(sizeof(*collector));
	*collector = (struct collector){ db, images, peers };
	return collector;
}

static int remove_snapshot(struct collector *collector, const char *id, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (images_drop_snapshot(collector->images, id, err) < 0 ||
	    session_purge_all(collector->db, id, err) < 0 ||
	    transaction_begin(&transaction, collector->db, LAZY, id, err) < 0 ||
	    snapshot_remove(collector->db, id, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static int collect_snapshots(struct collector *collector, struct error *err)
{
	scoped(strings) ids = { 0 };
	if (snapshot_list_collectable(collector->db, &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		if (remove_snapshot(collector, ids.items[i], err) < 0)
			return -1;
		collector_wake(collector); /* the snapshot may have been an image's last user */
	}
	return 0;
}

static void collect_forever(void *arg)
{
	struct collector *collector = arg;
	for (;;) {
		struct error err;
		if (images_drop_unused(collector->images, &err) < 0)
			log_warning("collect images: %s", err.text);
		if (collect_snapshots(collector, &err) < 0)
			log_warning("collect snapshots: %s", err.text);
		fiber_sleep(collector->pause_ms);
		ticker_wait(&collector->ticker, COLLECTED_EVERY);
	}
}

int collector_start(struct collector *collector, int64_t pause_ms, struct error *err)
{
	collector->pause_ms = pause_ms;
	return fiber_spawn(collect_forever, collector, err);
}

void collector_request(struct collector *collector)
{
	collector_wake(collector);
	peers_notify(collector->peers, NOTICE_GARBAGE_MADE, "");
}

void collector_wake(struct collector *collector)
{
	ticker_hasten(&collector->ticker);
}
