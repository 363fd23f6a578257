#include "server/installed_files.h"

struct path own_program(void)
{
	struct path path = { 0 };
	if (readlink("/proc/self/exe", path.text, sizeof(path.text) - 1) > 0)
		return path;
	return path_of("./airlock");
}

static bool find_own(const char *name, struct path *found)
{
	struct path program = own_program();
	*strrchr(program.text, '/') = 0;
	*found = path_of("%s/../lib/airlock/%s", program.text, name);
	struct path beside = path_of("%s/%s", program.text, name);
	if (file_exists(AT_FDCWD, beside.text) || !file_exists(AT_FDCWD, found->text))
		*found = beside;
	return file_exists(AT_FDCWD, found->text);
}

int find_own_program(const char *name, struct path *path, struct error *err)
{
	if (!find_own(name, path))
		return error_set(err, ERR_PRECONDITION, "%s is missing: run `make`", path->text);
	return 0;
}

int open_part(const struct path *path, struct error *err)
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
	*fd = open_part(&path, err);
	return *fd < 0 ? -1 : 0;
}

int find_guest_part(const struct part_flags *flags, enum guest_part part, struct path *path,
		    struct error *err)
{
	static const char *const names[GUEST_PART_COUNT] = {
		"vmlinux",
		"initramfs.cpio",
		"modules.img",
		"seed.img",
	};
	if (part == GUEST_KERNEL && flags->kernel) {
		*path = path_of("%s", flags->kernel);
		if (file_exists(AT_FDCWD, path->text))
			return 0;
		return error_sys(err, "--kernel %s", path->text);
	}
	if (flags->guest_dir)
		*path = path_of("%s/%s", flags->guest_dir, names[part]);
	else
		find_own(path_of("guest/%s", names[part]).text, path);
	if (!file_exists(AT_FDCWD, path->text))
		return error_set(err, ERR_PRECONDITION, "%s is missing: run `make image`",
				 path->text);
	return 0;
}

int find_vmm(const struct part_flags *flags, const struct vmm_driver *driver, struct path *path,
	     struct error *err)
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
