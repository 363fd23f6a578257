#include "node/storage/block_map.h"

#include "base/array.h"

static bool in_same_region(const struct mapped_range *a, const struct mapped_range *b)
{
	return a->file_system == b->file_system && a->region == b->region;
}

static bool ends_before(const struct mapped_range *a, const struct mapped_range *b)
{
	if (a->file_system != b->file_system)
		return a->file_system < b->file_system;
	if (a->region != b->region)
		return a->region < b->region;
	return a->end <= b->start;
}

static bool users_equal(const struct block_users *a, const struct block_users *b)
{
	return a->holder == b->holder && a->file == b->file && a->kinds == b->kinds &&
	       a->is_shared == b->is_shared;
}

static struct block_users users_of_both(const struct block_users *a, const struct block_users *b)
{
	return (struct block_users){
		.holder = a->holder == b->holder ? a->holder : SEVERAL,
		.file = a->file == b->file ? a->file : SEVERAL,
		.kinds = a->kinds | b->kinds,
		.is_shared = a->is_shared || b->is_shared,
	};
}

static bool continues(const struct mapped_range *last, const struct mapped_range *next)
{
	return in_same_region(last, next) && last->end == next->start &&
	       users_equal(&last->users, &next->users);
}

static void append(struct block_layer *layer, const struct mapped_range *range)
{
	if (layer->count && continues(&layer->ranges[layer->count - 1], range))
		layer->ranges[layer->count - 1].end = range->end;
	else
		*array_add(layer->ranges, layer->count) = *range;
}

/* Moves the first piece of two ranges to `merged`. A range that is used up is left empty. */
static void move_first_piece(struct mapped_range *a, struct mapped_range *b,
			     struct block_layer *merged)
{
	bool is_b_first = in_same_region(a, b) ? b->start < a->start : ends_before(b, a);
	struct mapped_range *first = is_b_first ? b : a;
	struct mapped_range *second = is_b_first ? a : b;
	struct mapped_range piece = *first;
	if (!ends_before(first, second)) {
		if (first->start < second->start) {
			piece.end = second->start;
		} else {
			piece.end = lesser(first->end, second->end);
			piece.users = users_of_both(&first->users, &second->users);
			second->start = piece.end;
		}
	}
	first->start = piece.end;
	append(merged, &piece);
}

/* Replaces the two top layers by one. */
static void merge_top(struct block_map *map)
{
	struct block_layer a = map->layers[map->depth - 2], b = map->layers[map->depth - 1];
	struct block_layer merged = { 0 };
	size_t i = 0, j = 0;
	while (i < a.count && j < b.count) {
		move_first_piece(&a.ranges[i], &b.ranges[j], &merged);
		i += a.ranges[i].start == a.ranges[i].end;
		j += b.ranges[j].start == b.ranges[j].end;
	}
	for (; i < a.count; i++)
		append(&merged, &a.ranges[i]);
	for (; j < b.count; j++)
		append(&merged, &b.ranges[j]);
	free(a.ranges);
	free(b.ranges);
	map->layers[--map->depth] = (struct block_layer){ 0 };
	map->layers[map->depth - 1] = merged;
}

static bool fits_on_top(const struct block_map *map, const struct mapped_range *range)
{
	if (!map->depth)
		return false;
	const struct block_layer *top = &map->layers[map->depth - 1];
	return ends_before(&top->ranges[top->count - 1], range);
}

static bool top_is_large(const struct block_map *map)
{
	if (map->depth < 2)
		return false;
	return 2 * map->layers[map->depth - 1].count >= map->layers[map->depth - 2].count;
}

void block_map_add(struct block_map *map, const struct mapped_range *range)
{
	if (range->end <= range->start)
		return;
	if (!fits_on_top(map, range)) {
		while (top_is_large(map))
			merge_top(map);
		map->depth++;
	}
	append(&map->layers[map->depth - 1], range);
}

size_t block_map_count(const struct block_map *map)
{
	size_t count = 0;
	for (size_t i = 0; i < map->depth; i++)
		count += map->layers[i].count;
	return count;
}

const struct block_layer *block_map_flatten(struct block_map *map)
{
	while (map->depth > 1)
		merge_top(map);
	return &map->layers[0];
}

void block_map_clear(struct block_map *map)
{
	for (size_t i = 0; i < map->depth; i++)
		free(map->layers[i].ranges);
	*map = (struct block_map){ 0 };
}
