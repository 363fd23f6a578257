#include "node/storage/extents.h"

#include <linux/btrfs.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <xxhash.h>

#include "base/fiber.h"

/* A guest decides how fragmented its disk is. Beyond this, the file is read instead. */
#define LIST_BYTES_MAX MIB(64)

static struct {
	extent_lister *list;
	void *context;
} lister;

void extents_set_lister(extent_lister *list, void *context)
{
	lister.list = list;
	lister.context = context;
}

void extents_clear(struct extents *extents)
{
	buffer_clear(&extents->list);
}

struct flush_job {
	int file;
	struct extents *extents;
};

/* Even fsync may return before btrfs has entered new extents in the file's tree. A synced FIEMAP
 * waits for all of them, from Linux 6.1 on. */
static int flush(void *arg, struct error *err)
{
	const struct flush_job *job = arg;
	struct btrfs_ioctl_fs_info_args system = { 0 };
	if (ioctl(job->file, BTRFS_IOC_FS_INFO, &system) < 0)
		return error_sys(err, "identify the file system");
	job->extents->file_system = XXH3_64bits(system.fsid, sizeof(system.fsid));

	struct utsname host;
	if (uname(&host) < 0 || strverscmp(host.release, "6.1") < 0)
		return error_set(err, ERR_PRECONDITION, "the kernel is too old");
	struct fiemap first_byte = { .fm_length = 1, .fm_flags = FIEMAP_FLAG_SYNC };
	if (ioctl(job->file, FS_IOC_FIEMAP, &first_byte) < 0)
		return error_sys(err, "flush the file");
	return 0;
}

void extents_find(int file, struct extents *extents)
{
	struct error ignored; /* whatever the cause, the caller can read the file */
	if (!lister.list)
		return;
	if (fiber_offload(flush, &(struct flush_job){ file, extents }, &ignored) < 0)
		return;
	for (uint64_t cursor = 0; cursor != EXTENTS_END;) {
		if (lister.list(lister.context, file, &cursor, &extents->list, &ignored) < 0)
			return;
		if (extents->list.len > LIST_BYTES_MAX)
			return;
	}
	extents->are_known = true;
}
