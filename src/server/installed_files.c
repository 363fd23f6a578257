#include "server/installed_files.h"

struct path own_program(void)
{
	struct path path = { 0 };
	if (readlink("/proc/self/exe", path.text, sizeof(path.text) - 1) > 0)
		return path;
	return path_of("./airlock");
}

/* Looks beside this program, and then where `make install` puts the file. If it is in neither
 * place, `found` is the first, for the error to name. */
static bool find_own(const char *name, struct path *found)
{
	struct path folder = own_program();
	*strrchr(folder.text, '/') = 0;
	*found = path_of("%s/%s", folder.text, name);
	if (file_exists(AT_FDCWD, found->text))
		return true;
	struct path installed = path_of("%s/../lib/airlock/%s", folder.text, name);
	if (!file_exists(AT_FDCWD, installed.text))
		return false;
	*found = installed;
	return true;
}

int find_own_program(const char *name, struct path *path, struct error *err)
{
	if (!find_own(name, path))
		return error_set(err, ERR_PRECONDITION, "%s is missing: run `make`", path->text);
	return 0;
}

int open_installed_file(const struct path *path, struct error *err)
{
	int fd = open(path->text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_sys(err, "open %s", path->text);
	return fd;
}

int open_own_program(const char *name, int *fd, struct error *err)
{
	struct path path;
	if (find_own_program(name, &path, err) < 0)
		return -1;
	*fd = open_installed_file(&path, err);
	return *fd < 0 ? -1 : 0;
}

int find_guest_file(const struct installed_paths *flags, enum guest_file file, struct path *path,
		    struct error *err)
{
	static const char *const names[GUEST_FILE_COUNT] = {
		"vmlinux",
		"initramfs.cpio",
		"modules.img",
		"seed.img",
	};
	if (file == GUEST_KERNEL && flags->kernel) {
		*path = path_of("%s", flags->kernel);
		if (file_exists(AT_FDCWD, path->text))
			return 0;
		return error_sys(err, "--kernel %s", path->text);
	}
	if (flags->guest_dir)
		*path = path_of("%s/%s", flags->guest_dir, names[file]);
	else
		find_own(path_of("guest/%s", names[file]).text, path);
	if (!file_exists(AT_FDCWD, path->text))
		return error_set(err, ERR_PRECONDITION, "%s is missing: run `make image`",
				 path->text);
	return 0;
}

int find_vmm(const struct installed_paths *flags, const struct vmm_driver *driver,
	     struct path *path, struct error *err)
{
	const char *given = driver == &qemu_driver ? flags->qemu : flags->firecracker;
	if (program_find(given ? given : driver->program, path))
		return 0;
	if (given)
		return error_set(err, ERR_PRECONDITION, "--%s %s is not an executable file",
				 driver->name, given);
	return error_set(err, ERR_PRECONDITION, "%s is not on PATH: %s", driver->program,
			 driver->how_to_install);
}
