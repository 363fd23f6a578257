#include "agent/shares/client/mount.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "agent/commands/users.h"
#include "agent/files/names.h"
#include "agent/shares/client/kernel.h"
#include "agent/system/init.h"
#include "base/clock.h"
#include "wire/agent_protocol.h"
#include "wire/fields.h"

#define READ_AHEAD_KIB 2048
#define ATTACH_TRIED_EVERY SECONDS(1)

struct share_mount the_mount;

static int attached = -1;   /* the mount, which this also keeps busy */
static int unattached = -1; /* a clone, since none can be made once the mount has been detached */
static int mount_table = -1;
static int64_t retry_at = NEVER;

/* It asks the file system nothing, since nobody would answer. */
static int describe_path(struct statx *status)
{
	return statx(AT_FDCWD, the_mount.path.text, AT_STATX_DONT_SYNC, 0, status);
}

/* What the guest has mounted on top of the share is left there. */
static bool is_mount_at_path(void)
{
	struct statx status;
	return describe_path(&status) == 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static void clone_mount(void)
{
	unattached = open_tree(attached, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
}

static void detach(void)
{
	umount2(path_of("/proc/self/fd/%d", attached).text, MNT_DETACH);
	fd_close(&attached);
}

static int attach_again(void)
{
	const char *path = the_mount.path.text;
	struct error ignored;
	if (make_folders(path, strlen(path), &ignored) < 0)
		return -1;
	if (move_mount(unattached, "", AT_FDCWD, path,
		       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) < 0)
		return -1;
	detach();
	attached = unattached;
	clone_mount();
	return 0;
}

void share_stay_at_path(void)
{
	bool is_in_place = is_mount_at_path() || attach_again() == 0;
	retry_at = is_in_place ? NEVER : deadline_in(ATTACH_TRIED_EVERY);
}

int share_mount_table(void)
{
	return mount_table;
}

int64_t share_check_due(void)
{
	return retry_at;
}

static int take_hold(void)
{
	struct statx status;
	attached = open(the_mount.path.text, O_PATH | O_CLOEXEC);
	if (attached < 0 || describe_path(&status) < 0)
		return -1;
	the_mount.device = makedev(status.stx_dev_major, status.stx_dev_minor);
	clone_mount();
	mount_table = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
	return 0;
}

static void remove_dead_mount(const char *path)
{
	struct statfs system;
	if (statfs(path, &system) < 0 && (errno == ENOTCONN || errno == ECONNABORTED))
		umount2(path, MNT_DETACH);
}

static int choose_owner(const char *user_spec)
{
	const struct passwd *user = user_find(user_spec);
	if (!user)
		return fail_with(ESRCH);
	the_mount.uid = user->pw_uid;
	the_mount.gid = user->pw_gid;
	return 0;
}

int share_mount(struct bytes request)
{
	const char *path = field_get_text(request, AF_PATH) ?: "";
	the_mount.path = path_of("%s", path);
	the_mount.is_folder = field_get_u64(request, AF_IS_FOLDER);
	if (the_mount.is_folder && choose_owner(field_get_text(request, AF_USER)) < 0)
		return -1;
	/* Every program that uses the share waits for this one. */
	struct error err;
	file_set(AT_FDCWD, proc_path(getpid(), "oom_score_adj").text, &err, "-1000");

	remove_dead_mount(path);
	if (make_folders(path, strlen(path), &err) < 0)
		return fail_with(err.errnum == EEXIST ? ENOTDIR : err.errnum);
	if (kernel_open() < 0)
		return -1;
	unsigned long flags = MS_NOATIME | (the_mount.is_folder ? MS_NOSUID | MS_NODEV : 0);
	if (field_get_u64(request, AF_READ_ONLY))
		flags |= MS_RDONLY;
	struct path options =
		path_of("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions",
			kernel_device());
	const char *source = the_mount.is_folder ? "folder" : "volume";
	if (mount(source, path, "fuse.airlock", flags, options.text) < 0)
		return -1;
	return take_hold();
}

void share_unmount(void)
{
	/* An unmount may wait for the file system, which is now to fail instead. */
	kernel_close();
	detach();
}

void share_set_read_ahead(void)
{
	struct path setting = path_of("/sys/class/bdi/%u:%u/read_ahead_kb", major(the_mount.device),
				      minor(the_mount.device));
	struct error ignored;
	file_set(AT_FDCWD, setting.text, &ignored, "%d", READ_AHEAD_KIB);
}
