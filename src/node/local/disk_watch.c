#include "node/local/disk_watch.h"

#include "base/log.h"

#define LOOKED_AT_EVERY 200
/* Near the reserve, looks are more frequent, so that a fast writer does not get through it. */
#define LOOKED_AT_WHEN_NEAR_EVERY 50
#define NEAR_MIB 2048

/* The ballast is a file that is given up when the disk is full all the same, so that the database
 * can still record deletions. */
#define BALLAST "ballast"
#define BALLAST_MIB 32UL

struct host_disk {
	uint64_t free_mib;
	uint64_t level_mib; /* follows `free_mib`, but ignores a fall by only 1 MiB */
	bool is_low, is_full, is_falling;
	bool has_ballast;
};

static void look_at_host(const struct capacity *capacity, struct host_disk *disk)
{
	bool was_low = disk->is_low;
	disk->free_mib = disk_free_mib();
	disk->is_low = capacity_disk_is_low(capacity);
	disk->is_full = disk->free_mib < DISK_FULL_MIB + BALLAST_MIB;
	disk->is_falling = disk->free_mib + 1 < disk->level_mib;
	if (disk->is_falling || disk->free_mib > disk->level_mib)
		disk->level_mib = disk->free_mib;

	if (disk->is_low && !was_low)
		log_warning("the free disk is below the reserve");
	if (!disk->is_low && was_low)
		log_warning("the free disk is above the reserve again");
}

/* Whether a guest may be taking room although its disk's count of blocks stays the same. */
static bool growth_may_be_hidden(const struct machine *machine, const struct host_disk *disk)
{
	/* A write that fails adds no block, and only a VMM that stalls on it tells us. */
	if (disk->is_full && !machine_vm(machine)->driver->stalls_on_full_disk)
		return true;
	/* Overwriting a block that is shared by a reflink takes a new one. */
	return disk->is_falling && machine->host->has_reflinks;
}

static bool was_written(const struct stat *before, const struct stat *now)
{
	return before->st_mtim.tv_sec != now->st_mtim.tv_sec ||
	       before->st_mtim.tv_nsec != now->st_mtim.tv_nsec;
}

static void forget_growth(struct allocation *allocation)
{
	allocation->disk_at_last_look.st_ino = 0;
	allocation->disk_is_growing = false;
}

static void note_growth(struct allocation *allocation, const struct host_disk *disk)
{
	const struct machine *machine = &allocation->machine;
	if (!disk->is_low || !machine_is_running(machine)) {
		forget_growth(allocation);
		return;
	}
	struct stat now;
	if (stat(files_path(&machine->files, VM_DISK).text, &now) < 0) {
		forget_growth(allocation);
		return;
	}
	struct stat before = allocation->disk_at_last_look;
	allocation->disk_at_last_look = now;
	if (!before.st_ino || before.st_ino != now.st_ino)
		return;
	if (now.st_blocks > before.st_blocks)
		allocation->disk_is_growing = true;
	if (was_written(&before, &now) && growth_may_be_hidden(machine, disk))
		allocation->disk_is_growing = true;
}

static bool may_have_stalled(const struct machine *machine, const struct host_disk *disk)
{
	if (!machine_is_running(machine))
		return false;
	const struct vm *vm = machine_vm(machine);
	return vm->driver->may_have_stalled(vm, disk->is_low);
}

/* Another program may fill the disk and empty it between two looks, so stalls are always sought. */
static void report_writers(struct sandbox_table *table, const struct host_disk *disk)
{
	FOREACH_ALLOCATION(allocation, table) {
		note_growth(allocation, disk);
		if (allocation->is_spare)
			continue;
		if (allocation->disk_is_growing || may_have_stalled(&allocation->machine, disk))
			host_report_change(table->host, allocation->machine.id);
	}
}

static int create_ballast(void *unused, struct error *err)
{
	auto_fd int fd = open(BALLAST, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || fallocate(fd, 0, 0, MIB(BALLAST_MIB)) < 0)
		return error_sys(err, "set room aside");
	return 0;
}

static int remove_ballast(void *unused, struct error *err)
{
	if (tree_remove(AT_FDCWD, BALLAST, err) < 0)
		return -1;
	/* XFS and btrfs hand freed room back only when their log is committed. */
	return file_sync(AT_FDCWD, ".", err);
}

static void adjust_ballast(struct host_disk *disk)
{
	struct error err;
	if (disk->free_mib < BALLAST_MIB / 4 && file_exists(AT_FDCWD, BALLAST)) {
		fiber_offload(remove_ballast, NULL, &err);
		disk->has_ballast = false;
	} else if (!disk->has_ballast && !disk->is_low && disk->free_mib > 4 * BALLAST_MIB) {
		if (fiber_offload(create_ballast, NULL, &err) < 0)
			log_warning("%s", err.text);
		disk->has_ballast = true;
	}
}

static void watch(void *arg)
{
	struct sandbox_table *table = arg;
	const struct capacity *capacity = &table->host->capacity;
	struct host_disk disk = { 0 };
	for (;;) {
		look_at_host(capacity, &disk);
		report_writers(table, &disk);
		adjust_ballast(&disk);
		bool is_near = disk.free_mib < capacity->disk_reserve_mib + NEAR_MIB;
		if (!fiber_sleep(is_near ? LOOKED_AT_WHEN_NEAR_EVERY : LOOKED_AT_EVERY))
			return;
	}
}

int disk_watch_start(struct sandbox_table *table, struct error *err)
{
	return fiber_spawn(watch, table, err);
}
