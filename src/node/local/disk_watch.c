/* Keeps the data folder's file system from filling up. Disks are sparse, so together they may have
 * been promised more than there is. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/log.h"
#include "node/local/local_private.h"

#define LOOKED_AT_EVERY 200
/* Near the reserve, so that a fast writer does not get through it between two looks. */
#define WATCHED_EVERY 50
#define WATCHED_WITHIN_MIB 2048
/* Above the reserve, or a guest would be paused again as soon as it was resumed. */
#define RECOVERED_AT_MIB 128
/* Given up when the disk is full all the same, so that the database can record deletions. */
#define BALLAST "ballast"
#define BALLAST_MIB 32UL

static int lay_ballast(void *unused, struct error *err)
{
	auto_fd int fd = open(BALLAST, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || fallocate(fd, 0, 0, MIB(BALLAST_MIB)) < 0)
		return error_sys(err, "set room aside");
	return 0;
}

/* XFS and btrfs hand freed room back only when their log is committed. */
static int drop_ballast(void *unused, struct error *err)
{
	if (tree_remove(AT_FDCWD, BALLAST, err) < 0)
		return -1;
	return file_sync(AT_FDCWD, ".", err);
}

/* Overwriting a reflink's blocks takes room too, though the file's own count of them stays. */
static bool has_grown(const struct stat *before, const struct stat *now, bool writes_count)
{
	return before->st_ino && before->st_ino == now->st_ino &&
	       (now->st_blocks > before->st_blocks ||
		(writes_count &&
		 memcmp(&before->st_mtim, &now->st_mtim, sizeof(now->st_mtim)) != 0));
}

bool local_disk_is_low(const struct local_node *local)
{
	return disk_free_mib() < greater(local->capacity.disk_reserve_mib, DISK_FULL_MIB);
}

bool local_disk_has_recovered(const struct local_node *local)
{
	return disk_free_mib() >= local->capacity.disk_reserve_mib + RECOVERED_AT_MIB;
}

struct host_disk {
	bool is_low, is_full, is_falling, has_ballast;
	uint64_t free_mib, fell_from_mib;
};

static void note_growth(const struct local_node *local, const struct host_disk *host,
			struct resident *resident)
{
	const struct machine *machine = &resident->machine;
	struct stat before = resident->disk;
	if (!host->is_low || !machine->accepting ||
	    stat(files_path(&machine->files, VM_DISK).text, &resident->disk) < 0) {
		resident->disk.st_ino = 0;
		resident->is_growing = false;
		return;
	}
	/* A write that fails adds no block, and only some VMMs tell us of it. */
	bool may_fail_unseen = host->is_full && !machine->instance->vm.driver->may_have_stalled;
	bool may_unshare = host->is_falling && local->host.clones_are_reflinks;
	if (has_grown(&before, &resident->disk, may_fail_unseen || may_unshare))
		resident->is_growing = true;
}

static bool may_have_stalled(const struct machine *machine, bool disk_is_low)
{
	if (!machine->accepting)
		return false;
	const struct vm *vm = &machine->instance->vm;
	return vm->driver->may_have_stalled && vm->driver->may_have_stalled(vm, disk_is_low);
}

/* Another program may fill the disk and empty it between two looks, so stalls are always sought. */
static void find_writers(struct local_node *local, const struct host_disk *host)
{
	const struct node_owner *owner = local->host.owner;
	for (struct resident *resident = local->residents; resident; resident = resident->hh.next) {
		note_growth(local, host, resident);
		if (!owner || resident->is_spare)
			continue;
		if (resident->is_growing || may_have_stalled(&resident->machine, host->is_low))
			owner->on_change(owner->change_context, resident->machine.id);
	}
}

static void look_at_host(const struct local_node *local, struct host_disk *host)
{
	bool was_low = host->is_low;
	host->free_mib = disk_free_mib();
	host->is_low = local_disk_is_low(local);
	host->is_full = host->free_mib < DISK_FULL_MIB + BALLAST_MIB;
	host->is_falling = host->free_mib + 1 < host->fell_from_mib;
	if (host->is_falling || host->free_mib > host->fell_from_mib)
		host->fell_from_mib = host->free_mib;
	if (host->is_low != was_low)
		log_warning(host->is_low ? "the free disk is below the reserve"
					 : "the free disk is above the reserve again");
}

static void tend_ballast(struct host_disk *host)
{
	struct error err;
	if (host->free_mib < BALLAST_MIB / 4 && file_exists(AT_FDCWD, BALLAST)) {
		fiber_offload(drop_ballast, NULL, &err);
		host->has_ballast = false;
	} else if (!host->has_ballast && !host->is_low && host->free_mib > 4 * BALLAST_MIB) {
		if (fiber_offload(lay_ballast, NULL, &err) < 0)
			log_warning("%s", err.text);
		host->has_ballast = true;
	}
}

void local_watch_disk(void *arg)
{
	struct local_node *local = arg;
	struct host_disk host = { 0 };
	bool is_near;
	do {
		look_at_host(local, &host);
		find_writers(local, &host);
		tend_ballast(&host);
		is_near = host.free_mib < local->capacity.disk_reserve_mib + WATCHED_WITHIN_MIB;
	} while (fiber_sleep(is_near ? WATCHED_EVERY : LOOKED_AT_EVERY));
}
