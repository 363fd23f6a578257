#include "launcher/cell_root.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/file.h"

/* Any folder would do to build the root on: the mount is seen only in the new namespace. */
#define NEW_ROOT "/run"

static const struct device {
	const char *path;
	unsigned major, minor;
	bool for_kvm;
} devices[] = {
	{ "dev/null", 1, 3, false },
	{ "dev/urandom", 1, 9, false },
	{ "dev/net/tun", 10, 200, false },
	{ "dev/kvm", 10, 232, true },
};

static int check_grant(const struct grant *grant, uid_t daemon, struct error *err)
{
	if (!text_made_of(grant->name, LETTERS DIGITS "._-", 1, 64) || grant->name[0] == '.')
		return error_set(err, ERR_INVALID, "a granted file has a bad name");
	struct stat status;
	if (fstat(grant->file, &status) < 0)
		return error_sys(err, "grant %s", grant->name);
	bool writable = grant->access == GRANT_WRITE;
	bool has_fitting_type = S_ISREG(status.st_mode) || (S_ISDIR(status.st_mode) && !writable);
	if (status.st_uid != daemon || !has_fitting_type)
		return error_set(err, ERR_FORBIDDEN, "%s is not a file of the daemon's",
				 grant->name);

	/* Files are shared by hard link, and a file has one group: so only this cell can write
	 * here, and nobody else reads what it writes. */
	if (writable && status.st_nlink != 1)
		return error_set(err, ERR_FORBIDDEN, "%s is shared and cannot be writable",
				 grant->name);
	return 0;
}

static int make_mount(struct grant *grant, struct error *err)
{
	struct mount_attr attributes = {
		.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
		.propagation = MS_PRIVATE,
	};
	if (grant->access != GRANT_WRITE)
		attributes.attr_set |= MOUNT_ATTR_RDONLY;
	if (grant->access != GRANT_EXECUTE)
		attributes.attr_set |= MOUNT_ATTR_NOEXEC;
	grant->mount =
		open_tree(grant->file, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
	if (grant->mount < 0)
		return error_sys(err, "mount %s", grant->name);
	if (mount_setattr(grant->mount, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0)
		return error_sys(err, "mount %s", grant->name);
	return 0;
}

int grant_prepare(struct grant *grant, uid_t daemon, uid_t user, struct error *err)
{
	if (grant->is_volume)
		return make_mount(grant, err);
	if (check_grant(grant, daemon, err) < 0)
		return -1;
	if (grant->access == GRANT_WRITE) {
		if (fchown(grant->file, daemon, user) < 0 || fchmod(grant->file, 0660) < 0)
			return error_sys(err, "grant %s", grant->name);
	}
	return make_mount(grant, err);
}

/* Returns -1 with errno set. */
static int make_mount_point(const struct grant *grant)
{
	struct stat status;
	if (fstat(grant->mount, &status) < 0)
		return -1;
	if (S_ISDIR(status.st_mode))
		return mkdir(grant->name, 0);
	return mknod(grant->name, S_IFREG, 0);
}

static int place_grant(const struct grant *grant, struct error *err)
{
	if (make_mount_point(grant) < 0)
		return error_sys(err, "place %s", grant->name);
	if (move_mount(grant->mount, "", AT_FDCWD, grant->name, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return error_sys(err, "place %s", grant->name);
	return 0;
}

static int make_devices(uid_t vmm, bool kvm, struct error *err)
{
	if (mkdir("dev", 0755) < 0 || mkdir("dev/net", 0755) < 0)
		return error_sys(err, "create /dev");
	FOREACH(device, devices) {
		if (device->for_kvm && !kvm)
			continue;
		dev_t number = makedev(device->major, device->minor);
		if (mknod(device->path, S_IFCHR | 0600, number) < 0 ||
		    chown(device->path, vmm, vmm) < 0)
			return error_sys(err, "create /%s", device->path);
	}
	return 0;
}

/* The folder's size bounds what a guest can make the VMM log; the rest of the console is dropped.
 */
static int make_run_folder(uid_t vmm, struct error *err)
{
	struct path options = path_of("size=256k,nr_inodes=32,mode=755,uid=%u,gid=%u", vmm, vmm);
	if (mkdir("." CELL_RUN, 0) < 0)
		return error_sys(err, "create " CELL_RUN);
	unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOSYMFOLLOW;
	if (mount("tmpfs", "." CELL_RUN, "tmpfs", flags, options.text) < 0)
		return error_sys(err, "create " CELL_RUN);
	return 0;
}

static int redirect_to_console(uid_t vmm, struct error *err)
{
	auto_fd int console = open("." CELL_RUN "/" CELL_CONSOLE,
				   O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
	if (console < 0 || fchown(console, vmm, vmm) < 0)
		return error_sys(err, "open the console");
	auto_fd int nothing = open("dev/null", O_RDONLY | O_CLOEXEC);
	if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0)
		return error_sys(err, "open the console");
	if (dup2(console, STDOUT_FILENO) < 0 || dup2(console, STDERR_FILENO) < 0)
		return error_sys(err, "open the console");
	return 0;
}

int cell_root_begin(struct error *err)
{
	/* The daemon, another user, connects to the sockets that the VMM creates. */
	umask(0);
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return error_sys(err, "create the root");
	if (mount("tmpfs", NEW_ROOT, "tmpfs", MS_NOSUID | MS_NOEXEC, "size=4k,mode=755") < 0)
		return error_sys(err, "create the root");
	if (chdir(NEW_ROOT) < 0 || symlink("lib", "lib64") < 0)
		return error_sys(err, "create the root");
	return 0;
}

int cell_root_equip_vmm(uid_t vmm, bool kvm, struct error *err)
{
	if (make_devices(vmm, kvm, err) < 0)
		return -1;
	if (make_run_folder(vmm, err) < 0)
		return -1;
	return redirect_to_console(vmm, err);
}

int cell_root_enter(const struct grant *grants, size_t count, struct error *err)
{
	for (size_t i = 0; i < count; i++)
		if (place_grant(&grants[i], err) < 0)
			return -1;
	/* pivot_root(2) stacks the old root on the new one, from where it can be let go. */
	if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
		return error_sys(err, "enter the root");
	unsigned long read_only = MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NOEXEC;
	if (chdir("/") < 0 || mount(NULL, "/", NULL, read_only, NULL) < 0)
		return error_sys(err, "enter the root");
	return 0;
}
