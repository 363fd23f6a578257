/* The two jobs that look at every file of a volume. Both are rare, and fail with -1 and errno. */
#pragma once

#include "share/tree.h"

int volume_count_cost(struct tree *tree, int64_t *cost);
int volume_search(struct tree *tree, uint64_t id, struct buffer *path); /* or ESTALE */
