#include "policy/neighbours.h"

#include "base/array.h"

static int check_distinct(const struct selectors *neighbours, const struct selector *next,
			  struct error *err)
{
	FOREACH_SELECTOR(earlier, neighbours) {
		if (address_of_neighbour(earlier->pattern) != address_of_neighbour(next->pattern))
			continue;
		if (!text_equal(earlier->pattern, next->pattern) ||
		    !text_equal(earlier->sandbox, next->sandbox))
			return error_set(
				err, ERR_INVALID,
				"%s would have the address of '%s'; remove that rule, or give "
				"this one another name",
				next->pattern, earlier->label);
	}
	return 0;
}

int neighbours_extract(struct selectors *all, struct selectors *neighbours, struct error *err)
{
	size_t kept = 0;
	int result = 0;
	for (size_t i = 0; i < all->count; i++) {
		const struct selector selector = all->items[i];
		if (!selector.sandbox) {
			all->items[kept++] = selector;
			continue;
		}
		if (result == 0)
			result = check_distinct(neighbours, &selector, err);
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an empty array is made first
		*array_add(neighbours->items, neighbours->count) = selector;
	}
	all->count = kept;
	return result;
}

const char *neighbour_at(const struct selectors *neighbours, uint32_t address)
{
	FOREACH_SELECTOR(selector, neighbours)
		if (address_of_neighbour(selector->pattern) == address)
			return selector->pattern;
	return NULL;
}
