#include "agent/system/disk.h"

#include <errno.h>
#include <linux/dm-ioctl.h>
#include <linux/fs.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "agent/system/modules.h"
#include "base/file.h"

#define DEVICE_NAME "airlock-disk"
#define SECTOR_SIZE 512
#define RETRY_AFTER_US 200000

struct dm_request {
	struct dm_ioctl head;
	union {
		struct {
			struct dm_target_spec target;
			char parameters[128];
		} table;
		struct {
			uint64_t sector;
			char text[64];
		} message;
	};
};

static int path = -1; /* the drive */
static uint64_t mapped_size;

/* The thread uses these too, so they do not change once it runs. */
static int control = -1;
static char path_number[24]; /* MAJOR:MINOR, which holds whatever happens to /dev */

static struct dm_request request_new(void)
{
	return (struct dm_request){ .head = { .version = { DM_VERSION_MAJOR },
					      .data_size = sizeof(struct dm_request),
					      .data_start = sizeof(struct dm_ioctl),
					      .name = DEVICE_NAME } };
}

/* A failed write is an event of the device's. One that comes during the retry ends the next wait at
 * once. */
static void *retry_forever(void *unused)
{
	for (uint32_t last_event = 0;;) {
		struct dm_request wait = request_new();
		wait.head.event_nr = last_event;
		if (ioctl(control, DM_DEV_WAIT, &wait) == 0)
			last_event = wait.head.event_nr;
		usleep(RETRY_AFTER_US);
		struct dm_request reinstate = request_new();
		text_print(reinstate.message.text, "reinstate_path %s", path_number);
		ioctl(control, DM_TARGET_MSG, &reinstate);
	}
	return NULL;
}

/* Retrying has a thread, because the agent's own may be waiting for the disk, and a process could
 * be killed. The thread takes no signal and no lock, so it is of no concern to the agent's
 * children. */
static int start_retrying(struct error *err)
{
	sigset_t all, before;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int failure = pthread_create(&thread, NULL, retry_forever, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (failure) {
		errno = failure;
		return error_sys(err, "start retrying the disk's writes");
	}
	return 0;
}

/* Writes that are queued or under way stay so, and the file system is not frozen meanwhile. */
static int load_table(uint64_t size)
{
	struct dm_request load = request_new();
	load.head.target_count = 1;
	load.table.target.length = size / SECTOR_SIZE;
	text_copy(load.table.target.target_type, "multipath");
	/* The features; no hardware handler; one group of paths, with one path. */
	text_print(load.table.parameters,
		   "3 queue_if_no_path queue_mode bio 0 1 1 round-robin 0 1 1 %s 1", path_number);
	if (ioctl(control, DM_TABLE_LOAD, &load) < 0)
		return -1;

	struct dm_request resume = request_new();
	resume.head.flags = DM_SKIP_LOCKFS_FLAG | DM_NOFLUSH_FLAG;
	return ioctl(control, DM_DEV_SUSPEND, &resume);
}

int disk_follow_drive(void)
{
	if (path < 0)
		return 0;
	uint64_t size;
	if (ioctl(path, BLKGETSIZE64, &size) < 0)
		return -1;
	if (size > mapped_size && load_table(size) < 0)
		return -1;
	mapped_size = size;
	return 0;
}

int disk_retry_errors(const char *drive, struct error *err)
{
	struct stat status;
	path = open(drive, O_RDONLY | O_CLOEXEC);
	if (path < 0 || fstat(path, &status) < 0)
		return error_sys(err, "open %s", drive);
	text_print(path_number, "%u:%u", major(status.st_rdev), minor(status.st_rdev));

	/* This fails, and need not succeed, if the kernel has the modules built in. */
	modules_load("dm-round-robin");
	control = open("/dev/mapper/control", O_RDWR | O_CLOEXEC);
	if (control < 0)
		return error_sys(err, "open the device mapper");
	struct dm_request create = request_new();
	if (ioctl(control, DM_DEV_CREATE, &create) < 0 || disk_follow_drive() < 0)
		return error_sys(err, "map the disk through dm-multipath");
	return start_retrying(err);
}
