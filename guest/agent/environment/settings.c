#include "agent/environment/settings.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"

static void make_parents(const char *path)
{
	for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
		mkdir(path_of("%.*s", (int)(slash - path), path).text, 0755);
}

/* A file that cannot be read counts as empty. A pipe in its place must not hold the agent up. */
static void read_settings(const char *path, struct buffer *contents)
{
	auto_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0)
		fd_read_all(fd, contents, MIB(8));
}

static bool holds(const struct buffer *contents, const char *text)
{
	size_t offset;
	return bytes_find(buffer_bytes(contents), bytes_of_text(text), &offset);
}

int settings_append(const char *path, const char *text, struct error *err)
{
	scoped(buffer) old = { 0 };
	read_settings(path, &old);
	if (holds(&old, text))
		return 0;
	make_parents(path);
	auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0644);
	if (fd < 0)
		return error_sys(err, "open %s", path);
	bool mid_line = old.len && old.at[old.len - 1] != '\n';
	if (mid_line && fd_write_all(fd, bytes_of_text("\n")) < 0)
		return error_sys(err, "write %s", path);
	if (fd_write_all(fd, bytes_of_text(text)) < 0)
		return error_sys(err, "write %s", path);
	return 0;
}

int settings_link(const char *path, const char *target, struct error *err)
{
	make_parents(path);
	if (symlink(target, path) < 0 && errno != EEXIST)
		return error_sys(err, "create %s", path);
	return 0;
}

bool settings_mention(const char *path, const char *text)
{
	scoped(buffer) contents = { 0 };
	read_settings(path, &contents);
	return holds(&contents, text);
}
