#include "agent/shares/client/mount.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "agent/commands/users.h"
#include "agent/files/names.h"
#include "agent/shares/client/kernel.h"
#include "agent/system/init.h"
#include "wire/agent_protocol.h"
#include "wire/fields.h"

#define READ_AHEAD_KIB 2048

struct share_mount the_mount;

/* It asks the file system nothing, since nobody would answer. */
static dev_t device_at_path(void)
{
	struct statx status;
	if (statx(AT_FDCWD, the_mount.path.text, AT_STATX_DONT_SYNC, 0, &status) < 0)
		return 0;
	return makedev(status.stx_dev_major, status.stx_dev_minor);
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
	the_mount.device = device_at_path();
	return 0;
}

void share_unmount(void)
{
	bool is_on_top = device_at_path() == the_mount.device;
	/* An unmount may wait for the file system, which is now to fail instead. */
	kernel_close();
	if (is_on_top)
		umount2(the_mount.path.text, MNT_DETACH);
}

void share_set_read_ahead(void)
{
	struct path setting = path_of("/sys/class/bdi/%u:%u/read_ahead_kb", major(the_mount.device),
				      minor(the_mount.device));
	struct error ignored;
	file_set(AT_FDCWD, setting.text, &ignored, "%d", READ_AHEAD_KIB);
}
