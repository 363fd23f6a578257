#include "server/volume_dirs.h"

#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "launcher/installation.h"

#define VOLUMES_FOLDER "volumes"

static int open_as_volume_user(int parent)
{
	setfsuid(VOLUME_UID);
	int folder =
		openat(parent, VOLUMES_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	int errnum = errno;
	setfsuid(0);
	return folder < 0 ? fail_with(errnum) : folder;
}

/* A file system that does not trust root lets only the volumes' user in, and the operator must then
 * have made the folder. */
static int open_volumes_in(int parent)
{
	if (mkdirat(parent, VOLUMES_FOLDER, 0700) < 0 && errno != EEXIST && errno != EACCES)
		return -1;
	auto_fd int folder =
		openat(parent, VOLUMES_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder < 0)
		return open_as_volume_user(parent);
	struct stat status;
	if (fstat(folder, &status) < 0)
		return -1;
	if (status.st_uid != VOLUME_UID && fchown(folder, VOLUME_UID, VOLUME_UID) < 0)
		return -1;
	return fd_take(&folder);
}

static bool keeps_attributes(int folder)
{
	return fgetxattr(folder, "user.airlock", NULL, 0) >= 0 || errno != EOPNOTSUPP;
}

static int open_volume_dir(const char *path, struct error *err)
{
	auto_fd int top = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (top < 0)
		return error_sys(err, "--volume-dir %s", path);
	auto_fd int folder = open_volumes_in(top);
	if (folder < 0)
		return error_sys(err, "--volume-dir: give %s/" VOLUMES_FOLDER " to the user %u",
				 path, VOLUME_UID);
	if (!keeps_attributes(folder))
		return error_set(
			err, ERR_PRECONDITION,
			"--volume-dir %s: its file system has no extended attributes, which "
			"hold the owners and modes of files; NFS has them from version 4.2",
			path);
	return fd_take(&folder);
}

int volume_dirs_open(struct volume_dirs *dirs, const struct data_dir *data, const char *volume_dir,
		     struct error *err)
{
	dirs->own = open_volumes_in(data->lock);
	if (dirs->own < 0)
		return error_sys(err, "open private/" VOLUMES_FOLDER " in the data folder");
	if (volume_dir) {
		dirs->for_new = open_volume_dir(volume_dir, err);
		return dirs->for_new < 0 ? -1 : 0;
	}
	dirs->for_new = fcntl(dirs->own, F_DUPFD_CLOEXEC, 0);
	return dirs->for_new < 0 ? error_sys(err, "open the volumes") : 0;
}

void volume_dirs_clear(struct volume_dirs *dirs)
{
	fd_close(&dirs->own);
	fd_close(&dirs->for_new);
}
