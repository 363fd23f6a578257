#include "wire/lock_ranges.h"

#include <fcntl.h>

#include "base/alloc.h"

bool lock_range_is_valid(const struct lock_range *range)
{
	if (range->first > range->last || range->last > INT64_MAX)
		return false;
	return range->type == F_RDLCK || range->type == F_WRLCK || range->type == F_UNLCK;
}

static bool splits(const struct lock_range *range, const struct lock_range *held)
{
	return held->first < range->first && range->last < held->last;
}

bool lock_ranges_have_room(const struct lock_ranges *ranges, const struct lock_range *range)
{
	size_t count = ranges->count + (range->type != F_UNLCK);
	for (size_t i = 0; i < ranges->count; i++)
		count += splits(range, &ranges->items[i]);
	return count <= LOCK_RANGES_MAX;
}

static bool touches(const struct lock_range *a, const struct lock_range *b)
{
	return a->first <= b->last + 1 && b->first <= a->last + 1;
}

/* Adds the parts of `held` that lie outside `range`. */
static void keep_outside(struct lock_ranges *kept, const struct lock_range *held,
			 const struct lock_range *range)
{
	if (held->first < range->first) {
		uint64_t last = lesser(held->last, range->first - 1);
		kept->items[kept->count++] = (struct lock_range){ held->first, last, held->type };
	}
	if (held->last > range->last) {
		uint64_t first = greater(held->first, range->last + 1);
		kept->items[kept->count++] = (struct lock_range){ first, held->last, held->type };
	}
}

void lock_ranges_apply(struct lock_ranges *ranges, const struct lock_range *range)
{
	struct lock_ranges kept = { xzalloc((ranges->count + 2) * sizeof(*kept.items)) };
	struct lock_range merged = *range;
	for (size_t i = 0; i < ranges->count; i++) {
		const struct lock_range *held = &ranges->items[i];
		if (held->type == range->type && touches(held, range)) {
			merged.first = lesser(merged.first, held->first);
			merged.last = greater(merged.last, held->last);
		} else {
			keep_outside(&kept, held, range);
		}
	}
	if (range->type != F_UNLCK)
		kept.items[kept.count++] = merged;
	free(ranges->items);
	*ranges = kept;
}

void lock_ranges_clear(struct lock_ranges *ranges)
{
	free(ranges->items);
	*ranges = (struct lock_ranges){ 0 };
}
