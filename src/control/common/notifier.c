#include "control/common/notifier.h"

#include "base/alloc.h"
#include "base/fiber.h"

#define QUEUE_COUNT 4096

struct change_queue {
	uint64_t count;
	struct waitq waiters;
};

struct notifier {
	struct peers *peers;
	int64_t poll_ms;
	/* Sandboxes share a queue by the hash of their id, which costs only a needless wake. */
	struct change_queue queues[QUEUE_COUNT];
};

struct notifier *notifier_new(struct peers *peers, int64_t poll_ms)
{
	struct notifier *notifier = xzalloc(sizeof(*notifier));
	notifier->peers = peers;
	notifier->poll_ms = poll_ms;
	return notifier;
}

static struct change_queue *queue_of(struct notifier *notifier, const char *sandbox_id)
{
	size_t hash = 0;
	for (const char *at = sandbox_id; *at; at++)
		hash = hash * 31 + (uint8_t)*at;
	return &notifier->queues[hash % QUEUE_COUNT];
}

struct change_mark notifier_mark(struct notifier *notifier, const char *sandbox_id)
{
	struct change_queue *queue = queue_of(notifier, sandbox_id);
	return (struct change_mark){ queue, queue->count };
}

bool change_mark_is_stale(struct change_mark mark)
{
	return mark.queue->count != mark.count;
}

bool notifier_wait(const struct notifier *notifier, struct change_mark mark, int64_t deadline)
{
	if (now_ms() >= deadline)
		return false;
	if (notifier->poll_ms != NEVER)
		deadline = lesser(deadline, deadline_in(notifier->poll_ms));
	if (!change_mark_is_stale(mark))
		waitq_wait(&mark.queue->waiters, deadline);
	return !fiber_interrupted();
}

static void wake_queue(struct change_queue *queue)
{
	queue->count++;
	waitq_wake(&queue->waiters);
}

void notifier_wake(struct notifier *notifier, const char *sandbox_id)
{
	wake_queue(queue_of(notifier, sandbox_id));
}

void notifier_wake_all(struct notifier *notifier)
{
	FOREACH(queue, notifier->queues)
		wake_queue(queue);
}

void notifier_announce(struct notifier *notifier, const char *sandbox_id)
{
	notifier_wake(notifier, sandbox_id);
	peers_notify(notifier->peers, NOTICE_SANDBOX_CHANGED, sandbox_id);
}
