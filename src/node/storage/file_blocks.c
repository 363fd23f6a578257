#include "node/storage/file_blocks.h"

#include <errno.h>
#include <linux/btrfs.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "wire/storage_layout.h"

/* The file is locked during a batch, so a guest's write may have to wait for one. */
#define BATCH 512

/* A compressed extent has its address on the disk but its length in the file, which is at most
 * 32 times as long. Spreading the addresses by as much keeps neighbours from overlapping. */
#define COMPRESSION_MAX 32

/* Each file has a region of its own from REGION_OF_FILES on, for data that has no address. */
enum { REGION_PLAIN, REGION_COMPRESSED, REGION_OF_FILES };

static const char *type_name(const struct statfs *status)
{
	switch (status->f_type) {
	case BTRFS_SUPER_MAGIC:
		return "btrfs";
	case XFS_SUPER_MAGIC:
		return "xfs";
	case EXT4_SUPER_MAGIC:
		return "ext4";
	case TMPFS_MAGIC:
		return "tmpfs";
	case OVERLAYFS_SUPER_MAGIC:
		return "overlay";
	default:
		return NULL;
	}
}

static int identify(int fd, const struct statfs *file_system, struct file_system_id *id,
		    struct error *err)
{
	*id = (struct file_system_id){ 0 };
	if (file_system->f_type == BTRFS_SUPER_MAGIC) {
		struct btrfs_ioctl_fs_info_args info = { 0 };
		if (ioctl(fd, BTRFS_IOC_FS_INFO, &info) < 0)
			return error_sys(err, "identify its btrfs");
		memcpy(id->bytes, info.fsid, sizeof(id->bytes));
		return 0;
	}
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_sys(err, "identify its file system");
	memcpy(id->bytes, &status.st_dev, sizeof(status.st_dev));
	return 0;
}

/* The loop file's balloon stands for room that the host has back, so it is no part of the figures.
 * Any other file system has none. */
static uint64_t balloon_bytes(const struct file_system_id *id)
{
	struct stat balloon;
	if (stat(STORAGE_MOUNT "/" BALLOON, &balloon) < 0)
		return 0;
	auto_fd int mount = open(STORAGE_MOUNT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (mount < 0)
		return 0;
	struct statfs status;
	struct file_system_id of_mount;
	struct error ignored;
	if (fstatfs(mount, &status) < 0 || identify(mount, &status, &of_mount, &ignored) < 0)
		return 0;
	return memcmp(id, &of_mount, sizeof(*id)) == 0 ? (uint64_t)balloon.st_size : 0;
}

int file_system_examine(int fd, struct file_system_id *id, struct space_file_system *figures,
			struct error *err)
{
	struct statfs status;
	if (fstatfs(fd, &status) < 0)
		return error_sys(err, "examine its file system");
	if (identify(fd, &status, id, err) < 0)
		return -1;
	uint64_t block = (uint64_t)status.f_frsize;
	uint64_t used = (status.f_blocks - status.f_bfree) * block;
	uint64_t balloon = balloon_bytes(id);
	balloon = lesser(balloon, used); /* it may have grown meanwhile */
	*figures = (struct space_file_system){
		.type = type_name(&status),
		.size_bytes = status.f_blocks * block - balloon,
		.used_bytes = used - balloon,
		.available_bytes = status.f_bavail * block,
	};
	return 0;
}

void extent_to_range(const struct fiemap_extent *extent, struct mapped_range *range)
{
	if (extent->fe_flags & (FIEMAP_EXTENT_UNKNOWN | FIEMAP_EXTENT_DATA_INLINE)) {
		range->region = REGION_OF_FILES + range->users.file;
		range->start = extent->fe_logical;
	} else if (extent->fe_flags & FIEMAP_EXTENT_ENCODED) {
		range->region = REGION_COMPRESSED;
		range->start = extent->fe_physical * COMPRESSION_MAX;
	} else {
		range->region = REGION_PLAIN;
		range->start = extent->fe_physical;
	}
	range->end = range->start + extent->fe_length;
	range->users.is_shared = extent->fe_flags & FIEMAP_EXTENT_SHARED;
}

/* For a file system without FIEMAP, on which only hard links show that files share anything. */
static int add_whole_file(struct extent_reader *reader, struct block_map *map, struct error *err)
{
	struct stat status;
	if (fstat(reader->fd, &status) < 0)
		return error_sys(err, "read its size");
	const struct fiemap_extent whole = {
		.fe_length = (uint64_t)status.st_blocks * 512,
		.fe_flags = FIEMAP_EXTENT_UNKNOWN,
	};
	struct mapped_range range = reader->like;
	extent_to_range(&whole, &range);
	block_map_add(map, &range);
	reader->is_done = true;
	return 0;
}

int extents_read_batch(struct extent_reader *reader, struct block_map *map, struct error *err)
{
	auto_free struct fiemap *batch =
		xzalloc(sizeof(*batch) + BATCH * sizeof(struct fiemap_extent));
	batch->fm_start = reader->offset;
	batch->fm_length = FIEMAP_MAX_OFFSET - reader->offset;
	batch->fm_extent_count = BATCH;
	if (ioctl(reader->fd, FS_IOC_FIEMAP, batch) < 0) {
		if (errno == EOPNOTSUPP)
			return add_whole_file(reader, map, err);
		return error_sys(err, "read its extents");
	}
	for (size_t i = 0; i < batch->fm_mapped_extents; i++) {
		const struct fiemap_extent *extent = &batch->fm_extents[i];
		struct mapped_range range = reader->like;
		extent_to_range(extent, &range);
		block_map_add(map, &range);
		reader->offset = extent->fe_logical + extent->fe_length;
	}
	reader->is_done = batch->fm_mapped_extents < BATCH;
	return 0;
}
