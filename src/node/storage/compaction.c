#include "node/storage/compaction.h"

#include <errno.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "node/storage/extents.h"
#include "node/storage/machine_files.h"

/* An extent is worth moving once this much of it is unused, which takes at most seven bytes of
 * copying for each that is freed. */
#define UNUSED_SHARE 8
#define UNUSED_MIN KIB(64)

#define MOVED_PER_CALL MIB(1024)
#define PIECE_MAX MIB(4) /* a write to the file waits while one is compared */

/* The ranges of a file that refer to one extent. */
struct remains {
	int file;
	const struct extent *ranges;
	size_t count;
	uint64_t used, moved;
};

static int by_address(const void *first, const void *second)
{
	const struct extent *a = first, *b = second;
	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

static int sort_by_address(void *arg, struct error *err)
{
	struct buffer *list = arg;
	qsort(list->at, list->len / sizeof(struct extent), sizeof(struct extent), by_address);
	return 0;
}

/* Those of the extent that the first of `count` sorted ranges refers to. */
static struct remains remains_at(int file, const struct extent *ranges, size_t count)
{
	struct remains remains = { .file = file, .ranges = ranges };
	while (remains.count < count && ranges[remains.count].address == ranges->address)
		remains.used += ranges[remains.count++].length;
	return remains;
}

static bool is_worth_moving(const struct remains *remains)
{
	uint64_t whole = remains->ranges->whole_length;
	uint64_t unused = whole - lesser(whole, remains->used);
	return unused >= UNUSED_MIN && unused >= whole / UNUSED_SHARE;
}

/* btrfs calls a range shared if another file has any part of its extent. One that has been written
 * to since it was listed tells nothing about that extent, which then waits for a later call. */
static int find_if_exclusive(const struct remains *remains, bool *is_exclusive, struct error *err)
{
	const struct extent *listed = remains->ranges;
	auto_free struct fiemap *map = xzalloc(sizeof(*map) + sizeof(struct fiemap_extent));
	map->fm_start = listed->offset;
	map->fm_length = listed->length;
	map->fm_extent_count = 1;
	if (ioctl(remains->file, FS_IOC_FIEMAP, map) < 0)
		return error_sys(err, "find out whether an extent is shared");
	const struct fiemap_extent *found = &map->fm_extents[0];
	bool is_unchanged = found->fe_physical >= listed->address &&
			    found->fe_physical < listed->address + listed->whole_length;
	*is_exclusive = is_unchanged && !(found->fe_flags & FIEMAP_EXTENT_SHARED);
	return 0;
}

/* Not by copy_file_range, which would make a reflink. */
static int copy_piece(int file, int copy, uint64_t offset, size_t length, struct error *err)
{
	auto_free uint8_t *data = xrealloc(NULL, length);
	ssize_t got = pread(file, data, length, (off_t)offset);
	if (got < 0 || fd_write_at(copy, bytes_of(data, (size_t)got), offset) < 0)
		return error_sys(err, "copy an extent");
	return 0;
}

/* The kernel compares the two under a lock, and leaves a piece that has been written to since. */
static int adopt_piece(int file, int copy, uint64_t offset, size_t length, struct error *err)
{
	auto_free struct file_dedupe_range *range =
		xzalloc(sizeof(*range) + sizeof(struct file_dedupe_range_info));
	range->src_offset = offset;
	range->src_length = length;
	range->dest_count = 1;
	range->info[0].dest_fd = file;
	range->info[0].dest_offset = offset;
	if (ioctl(copy, FIDEDUPERANGE, range) < 0)
		return error_sys(err, "replace an extent");
	if (range->info[0].status < 0) {
		errno = -range->info[0].status;
		return error_sys(err, "replace an extent");
	}
	return 0;
}

typedef int piece_step(int file, int copy, uint64_t offset, size_t length, struct error *err);

static int for_each_piece(const struct remains *remains, int copy, piece_step *step,
			  struct error *err)
{
	for (size_t i = 0; i < remains->count; i++) {
		const struct extent *range = &remains->ranges[i];
		for (uint64_t done = 0; done < range->length; done += PIECE_MAX) {
			size_t length = lesser(range->length - done, PIECE_MAX);
			if (step(remains->file, copy, range->offset + done, length, err) < 0)
				return -1;
		}
	}
	return 0;
}

/* The copy has each range at its own offset, so that each gets an extent to itself. */
static int move_unless_shared(void *arg, struct error *err)
{
	struct remains *remains = arg;
	bool is_exclusive;
	if (find_if_exclusive(remains, &is_exclusive, err) < 0)
		return -1;
	if (!is_exclusive)
		return 0;
	auto_fd int copy = open(MACHINES, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (copy < 0)
		return error_sys(err, "create a file for an extent's copy");
	if (for_each_piece(remains, copy, copy_piece, err) < 0)
		return -1;
	/* Otherwise each piece would be written out, and waited for, by itself. */
	if (sync_file_range(copy, 0, 0, SYNC_FILE_RANGE_WRITE) < 0)
		return error_sys(err, "write an extent's copy");
	remains->moved = remains->used;
	return for_each_piece(remains, copy, adopt_piece, err);
}

enum compaction file_compact(const char *path, struct error *err)
{
	auto_fd int file = open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return error_sys(err, "open %s", path);
	scoped(extents) extents = { 0 };
	extents_find(file, &extents);
	if (!extents.are_known || !extents.list.len)
		return COMPACTION_DONE;
	if (fiber_offload(sort_by_address, &extents.list, err) < 0)
		return COMPACTION_FAILED;

	const struct extent *ranges = (const struct extent *)extents.list.at;
	size_t count = extents.list.len / sizeof(*ranges);
	uint64_t moved = 0;
	for (size_t next = 0; next < count; fiber_share()) {
		if (moved >= MOVED_PER_CALL)
			return COMPACTION_UNFINISHED;
		struct remains remains = remains_at(file, ranges + next, count - next);
		next += remains.count;
		if (!is_worth_moving(&remains))
			continue;
		if (fiber_offload(move_unless_shared, &remains, err) < 0)
			return error_wrap(err, "compact %s", path);
		moved += remains.moved;
	}
	return COMPACTION_DONE;
}
