#include "agent/system/modules.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"

#define NESTING_MAX 8

static bool insert(const char *path)
{
	auto_fd int module = open(path, O_RDONLY | O_CLOEXEC);
	if (module < 0)
		return false;
	return syscall(SYS_finit_module, module, "", 0) == 0 || errno == EEXIST;
}

/* A module that does not load is passed over: another kernel may have the driver built in, and
 * if not, the first use of its device says so. */
int modules_load_for_boot(struct error *err)
{
	scoped(buffer) order = { 0 };
	if (file_read(AT_FDCWD, "/modules/order", &order, err) < 0)
		return -1;
	struct bytes rest = buffer_bytes(&order);
	for (struct bytes name; bytes_split_at(&rest, "\n", &name);) {
		struct path path = path_of("/modules/%.*s", (int)name.len, name.at);
		if (!insert(path.text))
			fprintf(stderr, "airlock-agent: load %s: %m\n", path.text);
	}
	return tree_remove(AT_FDCWD, "/modules", err);
}

static struct path own_file(const char *name)
{
	struct utsname kernel = { 0 };
	uname(&kernel);
	return path_of(MODULES_FOLDER "/%s/%s", kernel.release, name);
}

/* Reads one of depmod's lists, and returns its text for strsep: NULL if there is no such list. */
static char *read_list(const char *name, struct buffer *list)
{
	struct error ignored;
	file_read(AT_FDCWD, own_file(name).text, list, &ignored);
	return (char *)list->at;
}

/* A line of modules.devname is "MODULE DEVICE cMAJOR:MINOR". */
static void make_device(char *line)
{
	strsep(&line, " ");
	const char *device = strsep(&line, " ");
	const char *major = strsep(&line, ":");
	const char *minor = line;
	if (!minor || !text_after(major, "c"))
		return;
	if (strchr(device, '/'))
		mkdir(path_of("/dev/%.*s", (int)strcspn(device, "/"), device).text, 0755);
	struct path path = path_of("/dev/%s", device);
	dev_t number = makedev(strtoul(major + 1, NULL, 10), strtoul(minor, NULL, 10));
	mknod(path.text, S_IFCHR | 0600, number);
	if (text_among(device, STRINGS("fuse", "net/tun")))
		chmod(path.text, 0666);
}

void modules_set_loader(const char *agent)
{
	struct error ignored;
	file_set(AT_FDCWD, "/proc/sys/kernel/modprobe", &ignored, "%s", agent);
}

void modules_enable_on_demand(void)
{
	scoped(buffer) list = { 0 };
	for (char *rest = read_list("modules.devname", &list); rest;)
		make_device(strsep(&rest, "\n"));
	modules_set_loader("/proc/1/exe");
}

/* In the name of a module, a hyphen and an underscore are the same. */
static int normalised(char letter)
{
	return letter == '-' ? '_' : letter;
}

static bool is_module(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');
	const char *at = slash ? slash + 1 : path;
	while (*name && normalised(*at) == normalised(*name)) {
		at++;
		name++;
	}
	return !*name && (!*at || *at == '.');
}

static bool load(const char *wanted, int nesting);

/* A line of modules.softdep is "softdep NAME pre: OTHER... post: OTHER...". */
static void load_soft_dependencies(const char *path, int nesting)
{
	scoped(buffer) list = { 0 };
	for (char *rest = read_list("modules.softdep", &list); rest;) {
		char *line = strsep(&rest, "\n");
		strsep(&line, " ");
		const char *name = strsep(&line, " ");
		const char *order = strsep(&line, " ");
		if (!text_equal(order, "pre:") || !is_module(path, name))
			continue;
		while (line) {
			const char *other = strsep(&line, " ");
			if (text_equal(other, "post:"))
				break;
			load(other, nesting + 1);
		}
	}
}

static bool load_file(const char *path, int nesting)
{
	load_soft_dependencies(path, nesting);
	return insert(own_file(path).text);
}

/* A line of modules.dep is "PATH: NEEDED...", to be loaded from the last to the first. */
static bool load_by_name(const char *name, int nesting)
{
	scoped(buffer) list = { 0 };
	for (char *rest = read_list("modules.dep", &list); rest;) {
		char *needed = strsep(&rest, "\n");
		const char *own = strsep(&needed, ":");
		if (!needed || !is_module(own, name))
			continue;
		for (char *space = strrchr(needed, ' '); space; space = strrchr(needed, ' ')) {
			load_file(space + 1, nesting);
			*space = 0;
		}
		return load_file(own, nesting);
	}
	return false;
}

/* A line of modules.alias is "alias PATTERN NAME". Every module that matches is loaded. */
static bool load_by_alias(const char *alias, int nesting)
{
	scoped(buffer) list = { 0 };
	bool found = false;
	for (char *rest = read_list("modules.alias", &list); rest;) {
		char *line = strsep(&rest, "\n");
		strsep(&line, " ");
		const char *pattern = strsep(&line, " ");
		if (!line || fnmatch(pattern, alias, 0) != 0)
			continue;
		if (load_by_name(line, nesting))
			found = true;
	}
	return found;
}

static bool load(const char *wanted, int nesting)
{
	if (nesting > NESTING_MAX)
		return false;
	if (load_by_name(wanted, nesting))
		return true;
	return load_by_alias(wanted, nesting);
}

bool modules_load(const char *wanted)
{
	return load(wanted, 0);
}
