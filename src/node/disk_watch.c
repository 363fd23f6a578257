/* Keeps the data folder's file system from filling up. Disks are sparse, so together they may have
 * been promised more than there is. */
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "node/local_private.h"

#define LOOKED_AT_EVERY 200
/* Given up when the disk is full all the same, so that the database can record deletions. */
#define BALLAST "ballast"
#define BALLAST_MIB 32UL

static int lay_ballast(void *unused, struct error *err)
{
	auto_fd int fd = open(BALLAST, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	return fd < 0 || fallocate(fd, 0, 0, MIB(BALLAST_MIB)) < 0
		       ? error_sys(err, "set room aside")
		       : 0;
}

/* XFS and btrfs hand freed room back only when their log is committed. */
static int drop_ballast(void *unused, struct error *err)
{
	return tree_remove(AT_FDCWD, BALLAST, err) < 0 ? -1 : file_sync(AT_FDCWD, ".", err);
}

static void find_growing(struct local_node *local, bool is_low)
{
	for (struct resident *resident = local->residents; resident; resident = resident->hh.next) {
		uint64_t before = resident->disk_bytes;
		bool watched = is_low && resident->machine.accepting;
		resident->disk_bytes = watched ? files_bytes(&resident->machine.files, VM_DISK) : 0;
		if (before && resident->disk_bytes > before && local->host.owner)
			local->host.owner->on_growth(local->host.owner->context,
						     resident->machine.id);
	}
}

void local_watch_disk(void *arg)
{
	struct local_node *local = arg;
	bool was_low = false, has_ballast = false;
	do {
		struct error err;
		uint64_t free_mib = capacity_free_disk_mib();
		bool is_low = free_mib < local->capacity.disk_reserve_mib;
		if (is_low != was_low)
			log_warning(is_low ? "the free disk is below the reserve"
					   : "the free disk is above the reserve again");
		was_low = is_low;
		find_growing(local, is_low);

		if (free_mib < BALLAST_MIB / 4 && file_exists(AT_FDCWD, BALLAST)) {
			fiber_offload(drop_ballast, NULL, &err);
			has_ballast = false;
		} else if (!has_ballast && !is_low && free_mib > 4 * BALLAST_MIB) {
			if (fiber_offload(lay_ballast, NULL, &err) < 0)
				log_warning("%s", err.text);
			has_ballast = true;
		}
	} while (fiber_sleep(LOOKED_AT_EVERY));
}
