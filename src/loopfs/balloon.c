#include "loopfs/balloon.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "loopfs/loop_device.h"
#include "wire/storage_layout.h"

#define HOST_ROOM_LEFT MIB(32) /* for the database */
#define ROOM_TO_DEFLATE MIB(64)
#define INFLATED_AT_ONCE MIB(1024)

/* It is locked, because an old resizer may overlap with a new server. */
struct balloon {
	const struct loopfs *fs;
	int file;
	uint64_t size;
};

static void balloon_clear(struct balloon *balloon)
{
	fd_close(&balloon->file);
}

static int balloon_open(struct balloon *balloon, const struct loopfs *fs, struct error *err)
{
	balloon->fs = fs;
	balloon->file = openat(fs->root, BALLOON, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (balloon->file < 0 || flock(balloon->file, LOCK_EX) < 0)
		return error_sys(err, "open the balloon");
	struct stat status;
	if (fstat(balloon->file, &status) < 0)
		return error_sys(err, "open the balloon");
	balloon->size = (uint64_t)status.st_size;
	return 0;
}

static int measure(const struct balloon *balloon, struct btrfs_space *space, struct error *err)
{
	if (btrfs_measure(balloon->fs->root, space, err) < 0)
		return -1;
	space->size -= lesser(space->size, balloon->size);
	space->used -= lesser(space->used, balloon->size);
	return 0;
}

static int locate(const struct balloon *balloon, uint64_t offset, struct device_ranges *ranges,
		  struct error *err)
{
	if (btrfs_locate_unwritten(balloon->file, offset, ranges, err) < 0)
		return error_wrap(err, "locate the balloon");
	return 0;
}

static int allocate(const struct loopfs *fs, struct device_range range, struct error *err)
{
	if (range.length && fallocate(fs->file, 0, (off_t)range.start, (off_t)range.length) < 0)
		return error_sys(err, "allocate room for " LOOP_FILE);
	return 0;
}

/* The sync comes first, or a crash could turn the holes into free blocks. */
static int punch_from(const struct balloon *balloon, uint64_t offset, struct error *err)
{
	if (fsync(balloon->file) < 0)
		return error_sys(err, "sync the balloon");
	scoped(device_ranges) ranges = { 0 };
	if (locate(balloon, offset, &ranges, err) < 0)
		return -1;
	for (size_t i = 0; i < ranges.count; i++) {
		const struct device_range *range = &ranges.items[i];
		if (fallocate(balloon->fs->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			      (off_t)range->start, (off_t)range->length) < 0)
			return error_sys(err, "give room of " LOOP_FILE " back");
	}
	return 0;
}

static int inflate(struct balloon *balloon, uint64_t amount, struct error *err)
{
	uint64_t old_size = balloon->size;
	/* A step that btrfs has no room for ends the inflation, and what there is still counts. */
	for (; amount >= BALLOON_STEP; amount -= BALLOON_STEP) {
		if (fallocate(balloon->file, 0, (off_t)balloon->size, BALLOON_STEP) < 0)
			break;
		balloon->size += BALLOON_STEP;
	}
	return punch_from(balloon, old_size, err);
}

static int deflate(struct balloon *balloon, uint64_t amount, struct error *err)
{
	uint64_t new_size = balloon->size - lesser(balloon->size, amount);
	scoped(device_ranges) ranges = { 0 };
	if (locate(balloon, new_size, &ranges, err) < 0)
		return -1;
	for (size_t i = 0; i < ranges.count; i++)
		if (allocate(balloon->fs, ranges.items[i], err) < 0)
			return -1;
	if (ftruncate(balloon->file, (off_t)new_size) < 0)
		return error_sys(err, "deflate the balloon");
	balloon->size = new_size;
	return btrfs_commit(balloon->fs->root, err);
}

static int extend(const struct loopfs *fs, struct device_range range, struct error *err)
{
	if (allocate(fs, range, err) < 0)
		return -1;
	if (loop_device_follow_size(fs->device, err) < 0)
		return -1;
	return btrfs_fill_device(fs->root, err);
}

static int grow(struct balloon *balloon, const struct btrfs_space *space, uint64_t amount,
		struct error *err)
{
	uint64_t host_free = host_free_bytes(balloon->fs->file);
	amount = lesser(amount, host_free - lesser(host_free, HOST_ROOM_LEFT));
	amount -= amount % BALLOON_STEP;
	uint64_t device_size = space->size + balloon->size;
	uint64_t from_balloon = lesser(amount, balloon->size);
	/* Even cutting a file short takes room, and extending the device takes none. */
	if (space->used + space->pending + ROOM_TO_DEFLATE > space->size)
		from_balloon = 0;
	if (from_balloon && deflate(balloon, from_balloon, err) < 0)
		return -1;
	if (amount == from_balloon)
		return 0;
	return extend(balloon->fs, (struct device_range){ device_size, amount - from_balloon },
		      err);
}

int balloon_measure(const struct loopfs *fs, struct btrfs_space *space, struct error *err)
{
	scoped(balloon) balloon = { .file = -1 };
	if (balloon_open(&balloon, fs, err) < 0)
		return -1;
	return measure(&balloon, space, err);
}

int balloon_resize(const struct loopfs *fs, uint64_t size, struct error *err)
{
	scoped(balloon) balloon = { .file = -1 };
	struct btrfs_space space;
	if (balloon_open(&balloon, fs, err) < 0)
		return -1;
	if (measure(&balloon, &space, err) < 0)
		return -1;
	if (size > space.size)
		return grow(&balloon, &space, size - space.size, err);
	/* A large amount goes in parts, so that new writes are noticed in between. */
	return inflate(&balloon, lesser(space.size - size, INFLATED_AT_ONCE), err);
}

int balloon_repair(const struct loopfs *fs, struct error *err)
{
	scoped(balloon) balloon = { .file = -1 };
	scoped(device_ranges) holes = { 0 };
	struct btrfs_space space;
	if (balloon_open(&balloon, fs, err) < 0)
		return -1;
	if (btrfs_measure(fs->root, &space, err) < 0)
		return -1;
	if (punch_from(&balloon, 0, err) < 0)
		return -1;
	if (locate(&balloon, 0, &holes, err) < 0)
		return -1;

	uint64_t start = 0;
	for (size_t i = 0; i < holes.count; i++) {
		const struct device_range *hole = &holes.items[i];
		if (allocate(fs, (struct device_range){ start, hole->start - start }, err) < 0)
			return -1;
		start = hole->start + hole->length;
	}
	return allocate(fs, (struct device_range){ start, space.size - start }, err);
}
