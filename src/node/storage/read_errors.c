#include "node/storage/read_errors.h"

#include <errno.h>
#include <linux/btrfs.h>
#include <sys/ioctl.h>

#include "base/fiber.h"
#include "node/storage/checksums.h"
#include "node/storage/file_sums.h"

static int read_whole(void *path, struct error *err)
{
	uint64_t sum;
	auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || file_sum(fd, &sum) < 0)
		return error_sys(err, "read");
	return 0;
}

bool files_have_bad_block(const struct machine_files *files, const char *name)
{
	struct path path = files_path(files, name);
	struct error err;
	return fiber_offload(read_whole, path.text, &err) < 0 && err.errnum == EIO;
}

/* The cache is emptied rather than removed, because that reaches every link to it. */
void files_distrust(const struct machine_files *files, const char *name)
{
	struct path cache = path_of("%s/%s" SUMS_SUFFIX, files->folder, name);
	auto_fd int emptied = open(cache.text, O_WRONLY | O_TRUNC | O_CLOEXEC);
}

static int count_errors(void *result, struct error *err)
{
	uint64_t *count = result;
	struct btrfs_ioctl_fs_info_args system = { 0 };
	auto_fd int folder = open(MACHINES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0 || ioctl(folder, BTRFS_IOC_FS_INFO, &system) < 0)
		return error_sys(err, "list the devices");
	for (uint64_t id = 1; id <= system.max_id; id++) {
		struct btrfs_ioctl_get_dev_stats device = {
			.devid = id,
			.nr_items = BTRFS_DEV_STAT_VALUES_MAX,
		};
		if (ioctl(folder, BTRFS_IOC_GET_DEV_STATS, &device) < 0)
			continue; /* a device that has been removed */
		*count += device.values[BTRFS_DEV_STAT_READ_ERRS];
		*count += device.values[BTRFS_DEV_STAT_CORRUPTION_ERRS];
	}
	return 0;
}

uint64_t read_errors_count(void)
{
	uint64_t count = 0;
	struct error ignored;
	fiber_offload(count_errors, &count, &ignored);
	return count;
}
