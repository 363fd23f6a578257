#include "agent/system/boot.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/route.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "agent/system/disk.h"
#include "agent/system/disk_growth.h"
#include "agent/system/engines.h"
#include "agent/system/modules.h"
#include "agent/system/stale_files.h"
#include "base/file.h"
#include "base/interface.h"
#include "wire/agent_protocol.h"

/* Every driver attaches the drives in this order. */
#define IMAGE_DRIVE "/dev/vda"
#define MODULES_DRIVE "/dev/vdb"
#define WRITABLE_DRIVE "/dev/vdc"

struct mount_point {
	const char *source, *target, *type;
	unsigned long flags;
	const char *options;
};

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static const struct mount_point image = { IMAGE_DRIVE, "/image", "ext4", MS_RDONLY, NULL };

static const struct mount_point overlay = {
	"overlay", "/root", "overlay", 0,
	"lowerdir=/image,upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on"
};

static const struct mount_point system_mounts[] = {
	{ "devtmpfs", "/dev", "devtmpfs", MS_NOSUID, NULL },
	{ "devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666" },
	{ "tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, NULL },
	{ "proc", "/proc", "proc", INERT, NULL },
	{ "sysfs", "/sys", "sysfs", INERT, NULL },
	{ "cgroup2", "/sys/fs/cgroup", "cgroup2", INERT, NULL },
};

static const struct mount_point modules = {
	MODULES_DRIVE, MODULES_FOLDER, "ext4", MS_RDONLY, NULL,
};

static const struct {
	const char *target, *path;
} device_links[] = {
	{ "/proc/self/fd", "/dev/fd" },
	{ "/proc/self/fd/0", "/dev/stdin" },
	{ "/proc/self/fd/1", "/dev/stdout" },
	{ "/proc/self/fd/2", "/dev/stderr" },
};

static int writable_disk = -1;

static int attach(const struct mount_point *point, struct error *err)
{
	mkdir(point->target, 0755);
	if (mount(point->source, point->target, point->type, point->flags, point->options) < 0)
		return error_sys(err, "mount %s on %s", point->source, point->target);
	return 0;
}

static int make_retrying_drive(struct error *err)
{
	mkdir(GUEST_MEMORY_FOLDER, 0755);
	if (attach(&modules, err) < 0)
		return -1;
	if (disk_retry_errors(WRITABLE_DRIVE, err) < 0)
		return -1;
	if (umount(modules.target) < 0)
		return error_sys(err, "unmount %s", modules.target);
	return 0;
}

static int attach_disk(struct error *err)
{
	/* The disk is sparse, so its inode tables read as zeros already. The kernel discards freed
	 * blocks in the background after a commit, and not at all if the drive cannot. */
	struct mount_point disk = { WRITABLE_DRIVE, "/disk", "ext4", MS_NOATIME,
				    "noinit_itable,discard" };
	/* The kernel hands init the parameters that it does not know as variables. */
	if (text_equal(getenv("airlock_disk"), "retry")) {
		if (make_retrying_drive(err) < 0)
			return -1;
		disk.source = RETRYING_DRIVE;
	}
	if (attach(&disk, err) < 0)
		return -1;
	return disk_growth_init(disk.source, disk.target, disk.options, err);
}

static int fill_new_disk(struct error *err)
{
	auto_fd int image_folder = open(image.target, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (engines_restore(image_folder, writable_disk, err) < 0)
		return -1;
	if (folder_ensure(writable_disk, "upper", 0755, err) < 0)
		return -1;
	return folder_ensure(writable_disk, "work", 0755, err);
}

/* Lays the writable disk over the image. */
static int attach_overlay(struct error *err)
{
	if (attach(&image, err) < 0)
		return -1;
	if (attach_disk(err) < 0)
		return -1;
	writable_disk = open("/disk", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (file_is_absent(writable_disk, "work") && fill_new_disk(err) < 0)
		return -1;
	stale_files_remove("/disk/upper/run");
	return attach(&overlay, err);
}

static int switch_root(struct error *err)
{
	if (attach_overlay(err) < 0)
		return -1;
	engines_mount("/disk", overlay.target);
	/* The mount moves first: under a mere chroot the kernel refuses user namespaces. */
	if (chdir(overlay.target) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0)
		return error_sys(err, "switch root");
	if (chroot(".") < 0)
		return error_sys(err, "switch root");
	return 0;
}

/* Failures are passed over, since the system works without further modules. */
static void attach_modules(void)
{
	struct error err;
	if (attach(&modules, &err) < 0)
		fprintf(stderr, "airlock-agent: %s\n", err.text);
	if (symlink(MODULES_FOLDER "/.tools", GUEST_TOOLS) < 0)
		perror("airlock-agent: create " GUEST_TOOLS);
	/* /lib is not made: an image without it has no modprobe to look there, and may be about to
	 * get a link of that name. */
	mkdir("/lib/modules", 0755);
	mount(MODULES_FOLDER, "/lib/modules", NULL, MS_BIND, NULL);
	modules_enable_on_demand();
}

/* Adds what programs expect to find, and no image brings. */
static int populate_root(struct error *err)
{
	FOREACH(point, system_mounts)
		if (attach(point, err) < 0)
			return -1;
	FOREACH(link, device_links)
		if (symlink(link->target, link->path) < 0)
			return error_sys(err, "create %s", link->path);
	mkdir(GUEST_MEMORY_FOLDER, 0755);
	attach_modules();
	mkdir("/run", 0755);
	if (mkdir("/tmp", 0) == 0)
		chmod("/tmp", 01777);
	return 0;
}

static int start_network(struct error *err)
{
	if (interface_up("lo", NULL, NULL, err) < 0)
		return -1;
	if (interface_up("eth0", GUEST_ADDRESS, GUEST_NETMASK, err) < 0)
		return -1;
	struct sockaddr_in router = {
		.sin_family = AF_INET,
		.sin_addr = { inet_addr(GUEST_ROUTER) },
	};
	struct rtentry route = {
		.rt_dst.sa_family = AF_INET,
		.rt_genmask.sa_family = AF_INET,
		.rt_flags = RTF_UP | RTF_GATEWAY,
	};
	memcpy(&route.rt_gateway, &router, sizeof(router));
	auto_fd int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (ioctl(control, SIOCADDRT, &route) < 0)
		return error_sys(err, "add the default route");
	return 0;
}

/* The agent runs ahead of every command, and none inherits that. As a batch task it waits for the
 * next tick to do so, or a busy pipe would cost two switches for every write. The kernel itself
 * never picks process 1 when memory runs out. */
static int take_priority(struct error *err)
{
	const struct sched_param no_priority = { 0 };
	if (sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &no_priority) < 0)
		return error_sys(err, "raise the agent's limits");
	if (setpriority(PRIO_PROCESS, 0, -20) < 0)
		return error_sys(err, "raise the agent's limits");
	const struct rlimit files = { .rlim_cur = 65536, .rlim_max = 1048576 };
	if (setrlimit(RLIMIT_NOFILE, &files) < 0)
		return error_sys(err, "raise the agent's limits");
	return 0;
}

int boot_system(struct error *err)
{
	umask(022);
	if (attach(&system_mounts[0], err) < 0)
		return -1;
	if (modules_load_for_boot(err) < 0)
		return -1;
	if (switch_root(err) < 0)
		return -1;
	if (populate_root(err) < 0)
		return -1;
	if (start_network(err) < 0)
		return -1;
	return take_priority(err);
}

int disk_sync(void)
{
	return syncfs(writable_disk);
}

int disk_folder(void)
{
	return writable_disk;
}
