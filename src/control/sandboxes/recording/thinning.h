/* Keeps a recorded sandbox's checkpoints within its budget. The first and the two newest always
 * stay, and the others grow sparser with age. */
#pragma once

#include "control/templates/collector.h"
#include "node/node.h"

#define CHECKPOINTS_MAX 1000

struct thinner;
struct thinner *thinner_new(struct db *db, struct node *node, struct collector *collector);

/* Has the sandbox's checkpoints measured soon, in the background. */
void thinner_request(struct thinner *thinner, const char *sandbox_id);

/* Chooses the checkpoint that would be missed least, by the times that `count` of them were taken,
 * from the oldest. Returns 0 if all must stay. */
size_t thinning_choose(const int64_t *times, size_t count);
