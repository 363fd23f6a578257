#include "build/queue.h"

#include <utlist.h>

#include "base/text.h"
#include "control/accounts/quotas.h"

#define WORKING_MAX 4
#define BEGUN_PER_ORG 2
#define ENTRIES_PER_ORG 32

static unsigned count_working(const struct build_queue *queue)
{
	unsigned count = 0;
	for (const struct queue_entry *each = queue->entries; each; each = each->next)
		count += each->turn == TURN_HELD;
	return count;
}

static unsigned count_begun(const struct build_queue *queue, const char *org_id)
{
	unsigned count = 0;
	for (const struct queue_entry *each = queue->entries; each; each = each->next)
		count += each->has_begun && text_equal(each->org_id, org_id);
	return count;
}

static void give_turns(struct build_queue *queue)
{
	unsigned working = count_working(queue);
	for (struct queue_entry *each = queue->entries; each && working < WORKING_MAX;
	     each = each->next) {
		if (each->turn != TURN_WANTED)
			continue;
		if (!each->has_begun && count_begun(queue, each->org_id) >= BEGUN_PER_ORG)
			continue;
		each->turn = TURN_HELD;
		each->has_begun = true;
		working++;
		waitq_wake(&queue->turn_given);
	}
}

int build_queue_check_room(const struct build_queue *queue, const char *org_id, struct error *err)
{
	unsigned count = 0;
	for (const struct queue_entry *each = queue->entries; each; each = each->next)
		count += text_equal(each->org_id, org_id);
	if (count < ENTRIES_PER_ORG)
		return 0;
	return error_set(err, ERR_RATE_LIMITED,
			 "the organisation has its " MAXIMUM_CONCURRENT
			 " builds: %d are running or waiting",
			 ENTRIES_PER_ORG);
}

void build_queue_add(struct build_queue *queue, struct queue_entry *entry)
{
	DL_APPEND(queue->entries, entry);
}

void build_queue_remove(struct build_queue *queue, struct queue_entry *entry)
{
	DL_DELETE(queue->entries, entry);
	give_turns(queue);
}

bool build_queue_ask_for_turn(struct build_queue *queue, struct queue_entry *entry)
{
	entry->turn = TURN_WANTED;
	give_turns(queue);
	return entry->turn == TURN_HELD;
}

bool build_queue_await_turn(struct build_queue *queue, const struct queue_entry *entry)
{
	while (entry->turn != TURN_HELD)
		if (!waitq_wait(&queue->turn_given, NEVER))
			return false;
	return true;
}

void build_queue_give_up_turn(struct build_queue *queue, struct queue_entry *entry)
{
	entry->turn = TURN_UNWANTED;
	give_turns(queue);
}
