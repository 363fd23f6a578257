#include "loopfs/loopfs.h"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/subprocess.h"
#include "loopfs/btrfs.h"
#include "loopfs/loop_device.h"
#include "wire/storage_layout.h"

static int find_mkfs(struct path *mkfs, struct error *err)
{
	if (!program_find("mkfs.btrfs", mkfs))
		return error_set(err, ERR_PRECONDITION,
				 "mkfs.btrfs is missing: install btrfs-progs");
	return 0;
}

int loopfs_check_host(const char *folder, struct error *err)
{
	struct statfs host;
	if (statfs(folder, &host) < 0)
		return error_sys(err, "examine %s", folder);
	/* Elsewhere a write to an allocated block may still need room. */
	if (host.f_type != EXT4_SUPER_MAGIC && host.f_type != XFS_SUPER_MAGIC)
		return error_set(err, ERR_PRECONDITION,
				 "a loop file needs a data folder on ext4 or XFS");
	if (!file_exists(AT_FDCWD, LOOP_CONTROL))
		return error_set(err, ERR_PRECONDITION,
				 "there is no " LOOP_CONTROL ": run `sudo modprobe loop`");
	struct path mkfs;
	return find_mkfs(&mkfs, err);
}

int loopfs_create(int folder, const char *name, uint64_t size, struct error *err)
{
	struct path mkfs;
	if (find_mkfs(&mkfs, err) < 0)
		return -1;
	auto_fd int file = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file < 0)
		return error_sys(err, "create %s", name);
	if (fallocate(file, 0, 0, (off_t)size) < 0)
		return error_sys(err, "allocate %s", name);

	/* With mixed block groups, data and metadata draw on the same free blocks. One figure then
	 * says how full it is, and metadata cannot run out while there is room. */
	struct path path = path_of("/proc/%d/fd/%d", getpid(), file);
	scoped(buffer) output = { 0 };
	if (subprocess_run(STRINGS(mkfs.text, "--quiet", "--mixed", "--nodiscard", "--data",
				   "single", "--metadata", "single", path.text),
			   &output, err) < 0)
		return -1;
	return file_sync(folder, ".", err);
}

int loopfs_mount(struct loopfs *fs, int folder, const char *name, int state, struct error *err)
{
	fs->file = openat(folder, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	if (fs->file < 0)
		return error_sys(err, "open %s", name);
	fs->device = loop_device_open(fs->file, err);
	if (fs->device < 0)
		return -1;
	if (folder_ensure(state, STORAGE_MOUNT, 0700, err) < 0)
		return -1;
	auto_fd int place =
		openat(state, STORAGE_MOUNT, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (place < 0)
		return error_sys(err, "open " STORAGE_MOUNT);
	fs->root = btrfs_mount(fs->device, place, err);
	return fs->root < 0 ? -1 : 0;
}

void loopfs_unmount(struct loopfs *fs)
{
	if (fs->root >= 0)
		umount2(path_of("/proc/self/fd/%d", fs->root).text, MNT_DETACH);
	loopfs_clear(fs);
}

void loopfs_clear(struct loopfs *fs)
{
	fd_close(&fs->root);
	fd_close(&fs->device);
	fd_close(&fs->file);
}

uint64_t host_free_bytes(int file)
{
	struct statfs host;
	if (fstatfs(file, &host) < 0)
		return 0;
	return host.f_bavail * (uint64_t)host.f_frsize;
}
