#include "loopfs/loop_device.h"

#include <errno.h>
#include <linux/loop.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/file.h"

#define DEVICES "/sys/block"
#define BLOCK_SIZE 4096
#define DETACH_AWAITED MINUTES(1)
#define RETRY_US 20000
#define FREE_DEVICE_TRIES 100

/* A container's /dev lacks the devices that were added after it started. */
static int create_node(const char *name, const char *path, struct error *err)
{
	scoped(buffer) numbers = { 0 };
	if (file_read(AT_FDCWD, path_of(DEVICES "/%s/dev", name).text, &numbers, err) < 0)
		return -1;
	char *colon;
	unsigned long major = strtoul(buffer_text(&numbers), &colon, 10);
	unsigned long minor = strtoul(colon + 1, NULL, 10);
	if (mknod(path, S_IFBLK | 0600, makedev(major, minor)) < 0 && errno != EEXIST)
		return error_sys(err, "create %s", path);
	return 0;
}

static int open_device(const char *name, int access, struct error *err)
{
	struct path path = path_of("/dev/%s", name);
	if (file_is_absent(AT_FDCWD, path.text) && create_node(name, path.text, err) < 0)
		return -1;
	int device = open(path.text, access | O_CLOEXEC);
	if (device < 0)
		return error_sys(err, "open %s", path.text);
	return device;
}

static bool has_file(int device, const struct stat *file)
{
	struct loop_info64 info;
	if (ioctl(device, LOOP_GET_STATUS64, &info) < 0)
		return false;
	return info.lo_device == file->st_dev && info.lo_inode == file->st_ino;
}

/* Sets `found` to -1 if no device that can be opened has the file. */
static int find_attached(int file, int *found, struct error *err)
{
	struct stat status;
	if (fstat(file, &status) < 0)
		return error_sys(err, "examine the loop file");
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, DEVICES, &names, err) < 0)
		return -1;
	*found = -1;
	for (size_t i = 0; i < names.count && *found < 0; i++) {
		if (!file_exists(AT_FDCWD, path_of(DEVICES "/%s/loop", names.items[i]).text))
			continue;
		struct error ignored;
		auto_fd int device = open_device(names.items[i], O_RDONLY, &ignored);
		if (device >= 0 && has_file(device, &status))
			*found = fd_take(&device);
	}
	return 0;
}

/* Direct I/O keeps the host from caching each block twice. */
static int attach(int file, struct error *err)
{
	const struct loop_config config = {
		.fd = (uint32_t)file,
		.block_size = BLOCK_SIZE,
		.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO,
	};
	auto_fd int control = open(LOOP_CONTROL, O_RDWR | O_CLOEXEC);
	if (control < 0)
		return error_sys(err, "open " LOOP_CONTROL);
	/* Another program may take a free device first. */
	for (int tries = 0; tries < FREE_DEVICE_TRIES; tries++) {
		int number = ioctl(control, LOOP_CTL_GET_FREE);
		if (number < 0)
			return error_sys(err, "find a free loop device");
		auto_fd int device = open_device(path_of("loop%d", number).text, O_RDWR, err);
		if (device < 0 && err->errnum != ENXIO)
			return -1;
		if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0)
			return fd_take(&device);
		if (device >= 0 && errno != EBUSY)
			return error_sys(err, "attach the loop file");
		usleep(RETRY_US);
	}
	return error_set(err, ERR_UNAVAILABLE, "no loop device stays free");
}

/* A device keeps the open file that it was given, and with it the lock. So the lock tells of a
 * device that is just being detached, or that cannot be seen from here. */
int loop_device_open(int file, struct error *err)
{
	int64_t deadline = deadline_in(DETACH_AWAITED);
	while (now_ms() < deadline) {
		int attached;
		if (find_attached(file, &attached, err) < 0)
			return -1;
		if (attached >= 0)
			return attached;
		if (flock(file, LOCK_EX | LOCK_NB) == 0)
			return attach(file, err);
		if (errno != EWOULDBLOCK)
			return error_sys(err, "lock the loop file");
		usleep(RETRY_US);
	}
	return error_set(err, ERR_CONFLICT, "the loop file is in use by a device that is not here");
}

int loop_device_follow_size(int device, struct error *err)
{
	if (ioctl(device, LOOP_SET_CAPACITY) < 0)
		return error_sys(err, "enlarge the loop device");
	return 0;
}
