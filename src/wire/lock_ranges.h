/* The parts of a file that one owner has locked, kept by the rules of fcntl(2). */
#pragma once

#include "base/bytes.h"

#define LOCK_RANGES_MAX 256

/* It travels as it is in memory. */
struct lock_range {
	uint64_t first, last;
	uint64_t type; /* F_RDLCK, F_WRLCK or F_UNLCK */
};

/* Zero is the empty set. */
struct lock_ranges {
	struct lock_range *items;
	size_t count;
};

bool lock_range_is_valid(const struct lock_range *range);

/* Whether the set is sure to stay within LOCK_RANGES_MAX. */
bool lock_ranges_have_room(const struct lock_ranges *ranges, const struct lock_range *range);
void lock_ranges_apply(struct lock_ranges *ranges, const struct lock_range *range);
void lock_ranges_clear(struct lock_ranges *ranges);
