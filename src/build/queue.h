/* Decides which of a node's builds may work. The others wait, in order of arrival. No I/O. */
#pragma once

#include "base/fiber.h"

/* A build's place in the queue. */
struct queue_entry {
	const char *org_id;
	enum { TURN_UNWANTED, TURN_WANTED, TURN_HELD } turn;
	bool has_begun; /* it has had a turn */
	struct queue_entry *prev, *next;
};

/* Zero is the empty queue. */
struct build_queue {
	struct queue_entry *entries;
	struct waitq turn_given;
};

/* ERR_RATE_LIMITED if the organisation may not add another entry. */
int build_queue_check_room(const struct build_queue *queue, const char *org_id, struct error *err);
void build_queue_add(struct build_queue *queue, struct queue_entry *entry);
void build_queue_remove(struct build_queue *queue, struct queue_entry *entry);

/* Returns whether the entry has its turn at once. If not, build_queue_await_turn waits for it, and
 * returns false if the fiber is interrupted first. */
bool build_queue_ask_for_turn(struct build_queue *queue, struct queue_entry *entry);
bool build_queue_await_turn(struct build_queue *queue, const struct queue_entry *entry);

/* For a build that cannot go on yet. It keeps its place among its organisation's builds, and holds
 * up no other organisation's. */
void build_queue_give_up_turn(struct build_queue *queue, struct queue_entry *entry);
