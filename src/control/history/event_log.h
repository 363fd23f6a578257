/* Puts events in order, and lets readers follow an organisation's. */
#pragma once

#include "control/accounts/caller.h"
#include "control/common/notifier.h"
#include "store/tables/history/events.h"

struct event_log;
struct event_log *event_log_new(struct db *db, struct notifier *notifier);
int event_log_start(struct event_log *log, struct error *err);

/* Gives places to all that has been committed so far. */
int event_log_catch_up(struct event_log *log, struct error *err);

/* Take a mark before a read, and no event can slip in between that read and the wait. The wait
 * returns false at the deadline, or on an interrupt. */
struct change_mark event_log_mark(const struct event_log *log);
bool event_log_wait(struct event_log *log, struct change_mark mark, int64_t deadline);

/* The events that follow a place, as far as the caller's scope has them. */
struct event_batch {
	struct records events;
	int64_t expired;    /* how many, right after that place, are no longer kept */
	int64_t last_place; /* that was looked at; the next read starts after it */
	bool has_more;
};
void event_batch_clear(struct event_batch *batch);

int event_log_read(struct event_log *log, const struct caller *caller, int64_t after,
		   struct event_batch *batch, struct error *err);
/* Finds the place after which the events from `time` on come. */
int event_log_seek(struct event_log *log, const struct caller *caller, int64_t time, int64_t *after,
		   struct error *err);

/* The form that both the stream and webhooks carry. */
json_t *event_as_json(const struct event *event);
