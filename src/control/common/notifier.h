/* Lets a fiber wait for a sandbox or one of its operations to change. Take a mark before reading
 * the record, and no change can slip in between the read and the wait. */
#pragma once

#include "base/macros.h"
#include "control/common/peers.h"

struct notifier;

/* A wait ends after `poll_ms` regardless, in case a peer's notice is lost. That may be NEVER. */
struct notifier *notifier_new(struct peers *peers, int64_t poll_ms);

struct change_mark {
	struct change_queue *queue;
	uint64_t count;
};

struct change_mark notifier_mark(struct notifier *notifier, const char *sandbox_id);
bool change_mark_is_stale(struct change_mark mark);

/* Returns false once the deadline has passed, or on an interrupt. True is only a hint that
 * something has changed. */
bool notifier_wait(const struct notifier *notifier, struct change_mark mark, int64_t deadline);

void notifier_announce(struct notifier *notifier, const char *sandbox_id); /* to peers too */

/* These wake only this server's waiters. */
void notifier_wake(struct notifier *notifier, const char *sandbox_id);
void notifier_wake_all(struct notifier *notifier);
