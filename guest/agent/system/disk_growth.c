#include "agent/system/disk_growth.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "agent/link.h"
#include "agent/system/block_groups.h"
#include "agent/system/disk.h"
#include "base/fd.h"
#include "base/file.h"

/* The kernel waits this many times as long as it has worked before it zeroes the next inode table.
 */
#define LONGEST_PAUSE "1000000"

/* A write that has failed leaves a little room, when what was set aside for it comes back. */
#define FULL_BELOW MIB(2)

static int drive = -1;
static int top_folder = -1;

/* Returns -1 with errno set, as the next three do. `value` may be NULL. */
static int set_mount_option(const char *name, const char *value)
{
	auto_fd int context = fspick(top_folder, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
	if (context < 0)
		return -1;
	if (fsconfig(context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, name, value, 0) < 0)
		return -1;
	return fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

/* Under noinit_itable a resize zeroes the new inode tables at once, which would take a 64th of the
 * growth from the host's disk. They are holes, and so zeros already. */
static int resize_online(uint64_t blocks)
{
	if (set_mount_option("init_itable", LONGEST_PAUSE) < 0)
		return -1;
	int result = ioctl(top_folder, EXT4_IOC_RESIZE_FS, &blocks);
	int failure = errno;
	if (set_mount_option("noinit_itable", NULL) < 0)
		return -1;
	errno = failure;
	return result;
}

static int count_drive_blocks(const struct ext2_super_block *super, uint64_t *blocks)
{
	uint64_t bytes;
	if (ioctl(drive, BLKGETSIZE64, &bytes) < 0)
		return -1;
	*blocks = bytes / (uint64_t)EXT2_BLOCK_SIZE(super);
	return 0;
}

static int grow_to(uint64_t bytes)
{
	struct ext2_super_block super;
	if (superblock_read(drive, &super) < 0)
		return -1;
	if (!superblock_allows_online_resize(&super)) {
		errno = EOPNOTSUPP;
		return -1;
	}
	if (!bytes)
		return 0;

	uint64_t blocks;
	if (disk_follow_drive() < 0 || count_drive_blocks(&super, &blocks) < 0)
		return -1;
	if (blocks < bytes / (uint64_t)EXT2_BLOCK_SIZE(&super)) {
		errno = EAGAIN;
		return -1;
	}
	return blocks > super.s_blocks_count ? resize_online(blocks) : 0;
}

void disk_growth_request(uint32_t tag, struct bytes request)
{
	if (grow_to(field_get_u64(request, AF_LENGTH)) < 0)
		link_fail(tag, STEP_OTHER, errno);
	else
		link_reply(tag, NULL);
}

static void warn_of_failure(void)
{
	fprintf(stderr, "airlock-agent: grow the disk: %s\n", strerror(errno));
}

/* The mount before this one has replayed the journal, and the unmount leaves that empty. */
static int resize_offline(const char *source, const char *folder, const char *options,
			  uint64_t blocks, struct error *err)
{
	if (umount(folder) < 0)
		return error_sys(err, "unmount %s", folder);
	if (block_groups_append(source, blocks) < 0)
		warn_of_failure();
	if (mount(source, folder, "ext4", MS_NOATIME, options) < 0)
		return error_sys(err, "mount %s on %s", source, folder);
	return 0;
}

int disk_growth_init(const char *source, const char *folder, const char *options, struct error *err)
{
	struct ext2_super_block super;
	uint64_t blocks;
	drive = open(source, O_RDONLY | O_CLOEXEC);
	if (drive < 0 || superblock_read(drive, &super) < 0 ||
	    count_drive_blocks(&super, &blocks) < 0)
		return error_sys(err, "read %s", source);

	bool has_grown = blocks > super.s_blocks_count;
	bool is_online = superblock_allows_online_resize(&super);
	if (has_grown && !is_online && resize_offline(source, folder, options, blocks, err) < 0)
		return -1;
	top_folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (top_folder < 0)
		return error_sys(err, "open %s", folder);
	if (has_grown && is_online && resize_online(blocks) < 0)
		warn_of_failure();
	return 0;
}

bool disk_is_full(void)
{
	struct statvfs disk;
	if (fstatvfs(top_folder, &disk) < 0)
		return false;
	uint64_t least_room = lesser(FULL_BELOW, disk.f_blocks * disk.f_frsize / 16);
	return disk.f_bavail * disk.f_frsize < least_room || !disk.f_favail;
}
