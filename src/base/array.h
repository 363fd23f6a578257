/* Arrays that grow at their end. Their room is the next power of two, so a count describes them. */
#pragma once

#include "base/alloc.h"

static inline void *array_make_room(void *items, size_t count, size_t item_size)
{
	bool is_full = (count & (count - 1)) == 0;
	return is_full ? xrealloc(items, greater(2 * count, 1) * item_size) : items;
}

/* Yields a pointer to a new last item, which the caller fills. The array may move. */
#define array_add(items, count) \
	((items) = array_make_room(items, count, sizeof(*(items))), &(items)[(count)++])
