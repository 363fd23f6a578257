/* Spare machines, made before anybody asks for them. Each has its sandbox's id from the start, so
 * that a claim renames nothing, and is behind a gateway that allows nothing. A file in SPARES marks
 * it until its sandbox is on record. Spares hold no capacity: they only fill what is left. */
#pragma once

#include "node/machine/machine.h"
#include "node/node.h"

struct local_node;

struct pool {
	struct shelf *shelves;
	int64_t claimed_at;
	struct waitq changed;
};

/* Removes an earlier daemon's, but for those that have become sandboxes. */
int pool_recover(struct host *host, bool (*is_recorded)(void *context, const char *id),
		 void *context, struct error *err);
int pool_start(struct local_node *local, struct error *err);
bool pool_give_up_one(struct pool *pool); /* false if it is empty */
void pool_close(struct local_node *local);

bool pool_has_marked(const char *id);
void pool_unmark(const char *id);

void local_stock(struct node *node, const struct spare_order *orders, size_t count);
void local_count_spares(struct node *node, const struct spare_order *order,
			struct spare_counts *counts);
bool local_claim(struct node *node, const struct spare_order *order, struct id *id);
