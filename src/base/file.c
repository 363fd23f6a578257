#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <linux/fs.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/alloc.h"

struct path path_of(const char *format, ...)
{
	struct path path;
	va_list args;
	va_start(args, format);
	int length = vsnprintf(path.text, sizeof(path.text), format, args);
	va_end(args);
	/* A cut path could name another file; the empty one names none. */
	if (length < 0 || (size_t)length >= sizeof(path.text))
		path.text[0] = 0;
	return path;
}

bool path_is_within(const char *path, const char *folder)
{
	const char *rest = text_after(path, folder);
	return rest && (!*rest || *rest == '/');
}

bool file_exists(int dir, const char *path)
{
	struct stat status;
	return fstatat(dir, path, &status, 0) == 0;
}

bool file_is_absent(int dir, const char *path)
{
	struct stat status;
	return fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
}

int file_read(int dir, const char *path, struct buffer *out, struct error *err)
{
	auto_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fd_read_all(fd, out, MIB(4)) < 0)
		return error_sys(err, "read %s", path);
	return 0;
}

int file_set(int dir, const char *path, struct error *err, const char *format, ...)
{
	char value[256];
	va_list args;
	va_start(args, format);
	vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	auto_fd int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
	if (fd < 0 || write(fd, value, strlen(value)) < 0)
		return error_sys(err, "write %s to %s", value, path);
	return 0;
}

int file_write(int dir, const char *path, struct bytes data, struct error *err)
{
	auto_fd int fd = openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	if (fd < 0 || fd_write_all(fd, data) < 0)
		return error_sys(err, "write %s", path);
	return 0;
}

static int write_new(int dir, const char *name, struct bytes data, mode_t mode)
{
	auto_fd int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return -1;
	if (fchmod(fd, mode) < 0)
		return -1;
	if (fd_write_all(fd, data) < 0)
		return -1;
	return fsync(fd);
}

int file_replace(int dir, const char *name, struct bytes data, mode_t mode, struct error *err)
{
	struct path temp = path_of(".%s.new", name);
	unlinkat(dir, temp.text, 0);
	if (write_new(dir, temp.text, data, mode) < 0)
		return error_sys(err, "write %s", name);
	if (renameat(dir, temp.text, dir, name) < 0)
		return error_sys(err, "write %s", name);
	return file_sync(dir, ".", err);
}

int file_sync(int dir, const char *path, struct error *err)
{
	auto_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fsync(fd) < 0)
		return error_sys(err, "sync %s", path);
	return 0;
}

static int copy_through_memory(int from, int to, off_t at, off_t end)
{
	auto_free uint8_t *block = xzalloc(MIB(1));
	while (at < end) {
		ssize_t n = pread(from, block, lesser(MIB(1), (size_t)(end - at)), at);
		if (n == 0)
			errno = ENODATA;
		if (n <= 0)
			return -1;
		if (fd_write_at(to, bytes_of(block, (size_t)n), (uint64_t)at) < 0)
			return -1;
		at += n;
	}
	return 0;
}

static int copy_range(int from, int to, off_t at, off_t end)
{
	while (at < end) {
		/* The kernel declines to copy between file systems. */
		if (copy_file_range(from, &(off_t){ at }, to, &at, (size_t)(end - at), 0) <= 0)
			return copy_through_memory(from, to, at, end);
	}
	return 0;
}

static int copy_sparsely(int from, int to)
{
	struct stat status;
	if (fstat(from, &status) < 0)
		return -1;
	for (off_t end = 0; end < status.st_size;) {
		off_t start = lseek(from, end, SEEK_DATA);
		if (start < 0 && errno == ENXIO) /* the rest is a hole */
			break;
		if (start < 0)
			return -1;
		end = lseek(from, start, SEEK_HOLE);
		if (end < 0)
			return -1;
		if (copy_range(from, to, start, end) < 0)
			return -1;
	}
	return ftruncate(to, status.st_size);
}

int file_clone(int from, int to, struct error *err)
{
	if (ioctl(to, FICLONE, from) == 0)
		return 0;
	if (copy_sparsely(from, to) < 0)
		return error_sys(err, "copy");
	return 0;
}

enum reflinks folder_has_reflinks(const char *path)
{
	auto_fd int from = open(path, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (from < 0)
		return REFLINKS_UNKNOWN;
	auto_fd int to = open(path, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (to < 0)
		return REFLINKS_UNKNOWN;
	if (ioctl(to, FICLONE, from) < 0)
		return REFLINKS_UNSUPPORTED;
	return REFLINKS_SUPPORTED;
}

int folder_ensure(int dir, const char *path, mode_t mode, struct error *err)
{
	if (mkdirat(dir, path, mode) < 0 && errno != EEXIST)
		return error_sys(err, "create %s", path);
	return 0;
}

static int read_names(DIR *folder, const char *path, struct strings *names, struct error *err)
{
	for (;;) {
		errno = 0;
		const struct dirent *entry = readdir(folder);
		if (!entry && errno)
			return error_sys(err, "list %s", path);
		if (!entry)
			return 0;
		if (!text_among(entry->d_name, STRINGS(".", "..")))
			strings_add(names, "%s", entry->d_name);
	}
}

int folder_list(int dir, const char *path, struct strings *names, struct error *err)
{
	auto_fd int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_sys(err, "list %s", path);
	DIR *folder = fdopendir(fd);
	if (!folder)
		return error_sys(err, "list %s", path);
	fd_take(&fd);
	int result = read_names(folder, path, names, err);
	closedir(folder);
	return result;
}

int tree_remove(int dir, const char *path, struct error *err)
{
	if (unlinkat(dir, path, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return error_sys(err, "remove %s", path);
	auto_fd int folder = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "remove %s", path);
	scoped(strings) names = { 0 };
	if (folder_list(folder, ".", &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		if (tree_remove(folder, names.items[i], err) < 0)
			return error_wrap(err, "%s", path);
	if (unlinkat(dir, path, AT_REMOVEDIR) < 0)
		return error_sys(err, "remove %s", path);
	return 0;
}

bool program_find(const char *name, struct path *found)
{
	if (strchr(name, '/')) {
		*found = path_of("%s", name);
		return access(name, X_OK) == 0;
	}
	const char *path = getenv("PATH");
	auto_free char *folders = xformat("%s:/usr/sbin:/sbin", path ? path : "/usr/bin:/bin");
	for (char *rest = folders; rest;) {
		const char *folder = strsep(&rest, ":");
		*found = path_of("%s/%s", folder, name);
		if (folder[0] == '/' && access(found->text, X_OK) == 0)
			return true;
	}
	return false;
}
