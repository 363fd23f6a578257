#include "control/history/event_log.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"

/* Events are added in any server's transactions, and a notice for each would cost more than this.
 */
#define LOOKED_AT_EVERY 200
#define SUBJECT "events" /* of the notifier's, beside the ids of sandboxes */
#define PLACES_PER_READ 256
#define CATCH_UP_ROUNDS 16

struct event_log {
	struct db *db;
	struct notifier *notifier;
};

struct event_log *event_log_new(struct db *db, struct notifier *notifier)
{
	struct event_log *log = xzalloc(sizeof(*log));
	*log = (struct event_log){ db, notifier };
	return log;
}

int event_log_catch_up(struct event_log *log, struct error *err)
{
	for (int round = 0; round < CATCH_UP_ROUNDS; round++) {
		size_t count;
		if (events_place(log->db, &count, err) < 0)
			return -1;
		if (count)
			notifier_announce(log->notifier, SUBJECT);
		if (count < EVENTS_PLACED_AT_ONCE)
			break;
	}
	return 0;
}

static void place_forever(void *arg)
{
	bool was_failing = false;
	while (fiber_sleep(LOOKED_AT_EVERY)) {
		struct error err;
		bool is_failing = event_log_catch_up(arg, &err) < 0;
		if (is_failing && !was_failing && err.kind != ERR_UNAVAILABLE)
			log_warning("put events in order: %s", err.text);
		was_failing = is_failing;
	}
}

int event_log_start(struct event_log *log, struct error *err)
{
	return fiber_spawn(place_forever, log, err);
}

struct change_mark event_log_mark(const struct event_log *log)
{
	return notifier_mark(log->notifier, SUBJECT);
}

bool event_log_wait(struct event_log *log, struct change_mark mark, int64_t deadline)
{
	return notifier_wait(log->notifier, mark, deadline);
}

void event_batch_clear(struct event_batch *batch)
{
	records_clear(&batch->events);
}

int event_log_read(struct event_log *log, const struct caller *caller, int64_t after,
		   struct event_batch *batch, struct error *err)
{
	struct event_range kept;
	if (events_find_range(log->db, caller->org_id, &kept, err) < 0)
		return -1;
	if (after > kept.last)
		return error_set(err, ERR_INVALID, "the organisation has had no such event");
	struct event_range range = { .first = greater(after + 1, kept.first) };
	range.last = lesser(range.first + PLACES_PER_READ - 1, kept.last);
	batch->expired = range.first - (after + 1);
	batch->last_place = range.last;
	batch->has_more = range.last < kept.last;
	if (range.first > range.last)
		return 0;
	return event_list(log->db, caller->org_id, &caller->scope, &range, &batch->events, err);
}

int event_log_seek(struct event_log *log, const struct caller *caller, int64_t time, int64_t *after,
		   struct error *err)
{
	struct event_range kept;
	if (events_find_range(log->db, caller->org_id, &kept, err) < 0)
		return -1;
	if (events_find_before(log->db, caller->org_id, time, after, err) < 0)
		return -1;
	*after = greater(*after, kept.first - 1);
	return 0;
}

// clang-format off
json_t *event_as_json(const struct event *event)
{
	return json_pack("{ss ss so ss ss? sI so sO}",
		"id", event->id,
		"type", event->type,
		"timestamp", json_time_or_null(event->created_at),
		"sandbox_id", event->sandbox_id,
		"sandbox_name", event->sandbox_name,
		"step", (json_int_t)event->step,
		"key_id", json_text_or_null(event->key_id),
		"data", event->data);
}
// clang-format on
