#include "agent/files/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>

#include "agent/files/contents.h"
#include "agent/files/entries.h"
#include "agent/files/names.h"
#include "agent/files/records.h"

#define SCRATCH_FOLDER "scratch" /* on the disk, beside the overlay's upper folder */

static void cut_last_name(struct path *path)
{
	*strrchr(path->text, '/') = 0;
}

/* Reports the longest part of the path that exists. What follows it is made for the mount. */
static void send_existing_part(const char *path)
{
	struct path part = path_of("%s", path);
	struct stat status = { 0 };
	while (part.text[0] && lstat(part.text, &status) < 0)
		cut_last_name(&part);
	send_entry(part.text[0] ? part.text : "/", &status, false);
}

static int make_mount_point(const char *path, bool is_folder, struct error *err)
{
	if (is_folder)
		return make_folders(path, strlen(path), err);
	if (make_folders(path, (size_t)(strrchr(path, '/') - path), err) < 0)
		return -1;
	if (!file_exists(AT_FDCWD, path) && mknod(path, S_IFREG | 0644, 0) < 0)
		return error_sys(err, "create");
	return 0;
}

static int mount_bind(int dir, const char *source, const char *path, struct error *err)
{
	struct stat status;
	auto_fd int tree = open_tree(dir, source, OPEN_TREE_CLONE);
	if (tree < 0 || fstat(tree, &status) < 0)
		return error_sys(err, "open the source");
	if (make_mount_point(path, S_ISDIR(status.st_mode), err) < 0)
		return -1;
	if (move_mount(tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) <
	    0)
		return error_sys(err, "mount");
	return 0;
}

static int mount_tmpfs(const char *path, uint64_t size, struct error *err)
{
	if (make_mount_point(path, true, err) < 0)
		return -1;
	struct path options = path_of("size=%" PRIu64, size);
	if (mount("tmpfs", path, "tmpfs", MS_NOSUID, size ? options.text : NULL) < 0)
		return error_sys(err, "mount");
	return 0;
}

static int mount_scratch(const char *path, struct error *err)
{
	if (folder_ensure(DISK_FOLDER_FILENO, SCRATCH_FOLDER, 0700, err) < 0)
		return -1;
	return mount_bind(DISK_FOLDER_FILENO, SCRATCH_FOLDER, path, err);
}

static int mount_by_kind(const char *path, struct bytes request, struct error *err)
{
	const char *source = field_get_text(request, FF_SOURCE);
	switch (field_get_u64(request, FF_MOUNT_KIND)) {
	case MOUNT_OF_PATH:
		return mount_bind(AT_FDCWD, source ? source : "", path, err);
	case MOUNT_OF_TMPFS:
		return mount_tmpfs(path, field_get_u64(request, FF_SIZE), err);
	case MOUNT_OF_SCRATCH:
		return mount_scratch(path, err);
	default:
		return error_set(err, ERR_INVALID, "mount");
	}
}

int serve_mount(const char *path, struct bytes request, struct error *err)
{
	send_existing_part(path);
	if (mount_by_kind(path, request, err) < 0)
		return -1;
	if (!field_get_u64(request, FF_READ_ONLY))
		return 0;
	if (mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL) < 0)
		return error_sys(err, "mount");
	return 0;
}

int serve_unmount(const char *path, struct bytes request, struct error *err)
{
	if (umount2(path, MNT_DETACH) < 0)
		return error_sys(err, "unmount");
	/* A folder in which the step has left something else stays, with those above it. */
	size_t kept = greater(field_get_u64(request, FF_SIZE), strlen("/"));
	struct path made = path_of("%s", path);
	while (strlen(made.text) > kept && remove(made.text) == 0)
		cut_last_name(&made);
	return 0;
}
