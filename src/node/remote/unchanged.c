#include "node/remote/unchanged.h"

#include "base/array.h"

static void add_range(struct archive_ranges *ranges, uint64_t start, uint64_t end)
{
	if (ranges->count && ranges->items[ranges->count - 1].end == start)
		ranges->items[ranges->count - 1].end = end;
	else
		*array_add(ranges->items, ranges->count) = (struct archive_range){ start, end };
}

static bool hold_the_same(const struct extent *one, const struct extent *other)
{
	return one->address == other->address && one->generation == other->generation &&
	       one->skipped - one->offset == other->skipped - other->offset;
}

static uint64_t end_of(const struct extent *extent)
{
	return extent->offset + extent->length;
}

void list_shared_ranges(const struct extents *one, const struct extents *other,
			struct archive_ranges *ranges)
{
	if (!one->are_known || !other->are_known || one->file_system != other->file_system)
		return;
	const struct extent *ours = (const struct extent *)one->list.at;
	const struct extent *theirs = (const struct extent *)other->list.at;
	size_t our_count = one->list.len / sizeof(*ours);
	size_t their_count = other->list.len / sizeof(*theirs);
	for (size_t i = 0, j = 0; i < our_count && j < their_count;) {
		uint64_t start = greater(ours[i].offset, theirs[j].offset);
		uint64_t end = lesser(end_of(&ours[i]), end_of(&theirs[j]));
		if (start < end && hold_the_same(&ours[i], &theirs[j]))
			add_range(ranges, start, end);
		if (end == end_of(&ours[i]))
			i++;
		else
			j++;
	}
}

void archive_find_unchanged(struct archive *archive)
{
	for (size_t i = 0; i < archive->file_count; i++) {
		struct archive_file *file = &archive->files[i];
		if (file->base_fd < 0)
			continue;
		scoped(extents) own = { 0 }, base = { 0 };
		extents_find(file->fd, &own);
		extents_find(file->base_fd, &base);
		list_shared_ranges(&own, &base, &file->unchanged);
	}
}
