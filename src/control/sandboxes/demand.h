/* Counts recent creates by template and size, to size the pools that nobody has asked for. Demand
 * is the most creates in one window, of the windows that are remembered. No I/O. */
#pragma once

#include "store/tables/sandboxes/pools.h"

#define DEMANDS_MAX 8 /* fewer than the booted templates that a node keeps */

struct demand {
	struct warm_pool pool;
	char org_id[ID_SIZE]; /* of the first to create one */
	int64_t creates, created_at;
	int64_t window_began_at, in_window;
	int64_t peak, peaked_at;
};

/* Zero is empty. */
struct demands {
	struct demand slots[DEMANDS_MAX];
};

void demands_note(struct demands *demands, const struct warm_pool *pool, const char *org_id);
int64_t demand_for_spares(const struct demand *demand);

bool warm_pools_match(const struct warm_pool *a, const struct warm_pool *b); /* in what they hold */
