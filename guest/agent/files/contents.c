#include "agent/files/contents.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "agent/files/entries.h"
#include "agent/files/names.h"
#include "agent/files/records.h"
#include "agent/files/uncached.h"
#include "agent/system/engines.h"
#include "archive/pack.h"
#include "archive/unpack.h"
#include "base/fd.h"
#include "base/temp_file.h"

/* Whether the file is the kernel's: its size means nothing, and it cannot be replaced. */
static bool is_synthetic(int fd)
{
	struct statfs system;
	if (fstatfs(fd, &system) < 0)
		return false;
	return system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
	       system.f_type == CGROUP2_SUPER_MAGIC;
}

/* A pipe or a device could keep us waiting for ever. */
static int open_regular(const char *path, int flags, struct stat *status, struct error *err)
{
	auto_fd int fd = open(path, flags | O_NONBLOCK | O_NOCTTY, 0666);
	if (fd < 0 || fstat(fd, status) < 0)
		return error_sys(err, "open");
	if (!S_ISREG(status->st_mode)) {
		errno = S_ISDIR(status->st_mode) ? EISDIR : ENXIO;
		return error_sys(err, "open");
	}
	return fd_take(&fd);
}

int serve_read(const char *path, struct bytes request, struct error *err)
{
	struct stat status;
	scoped(buffer) range = { 0 };
	auto_fd int fd = open_regular(path, O_RDONLY, &status, err);
	if (fd < 0)
		return -1;
	send_entry(path, &status, is_synthetic(fd));
	if (record_expect(FR_RANGE, &range, err) < 0)
		return -1;
	off_t offset = (off_t)field_get_u64(buffer_bytes(&range), FF_OFFSET);
	if (offset && lseek(fd, offset, SEEK_SET) < 0)
		return error_sys(err, "seek");
	return records_from_file(fd, field_get_u64(buffer_bytes(&range), FF_SIZE), err);
}

static int receive(int fd, file_filler *fill, struct error *err)
{
	record_send(FR_READY, bytes_of("", 0));
	struct byte_source data = records_as_source(&(bool){ false });
	return fill(&data, fd, err);
}

static bool has_mode(struct bytes request)
{
	return field_get(request, FF_MODE).len;
}

/* Sets the mode and the attributes, and syncs: only that shows that the host had room too. */
static int finish_file(int fd, struct bytes request, struct error *err)
{
	if (has_mode(request) && fchmod(fd, (mode_t)field_get_u64(request, FF_MODE)) < 0)
		return error_sys(err, "set the mode");
	scoped(strings) attributes = { 0 };
	field_get_texts(request, FF_ATTRIBUTE, &attributes);
	for (size_t i = 0; i < attributes.count; i++) {
		char *value = attributes.items[i];
		const char *name = strsep(&value, "=");
		if (value && fsetxattr(fd, name, value, strlen(value), 0) < 0)
			return error_sys(err, "set an attribute");
	}
	if (fsync(fd) < 0 && errno != EINVAL)
		return error_sys(err, "sync");
	return 0;
}

/* Opens a file without a name. The overlay has no O_TMPFILE. */
static int open_stage(struct error *err)
{
	static const char *const folders[] = { "/var/tmp", "/tmp", "/dev/shm" };
	FOREACH(folder, folders) {
		struct path path = path_of("%s/" TEMP_FILE_PREFIX "XXXXXX", *folder);
		int fd = mkstemp(path.text);
		if (fd >= 0) {
			unlink(path.text);
			return fd;
		}
	}
	return error_sys(err, "make a temporary file");
}

/* Checks that there is room, where the file system can tell. After a failure, what was reserved is
 * given back. */
static int reserve(int fd, off_t start, off_t size, struct error *err)
{
	if (fallocate(fd, FALLOC_FL_KEEP_SIZE, start, size) == 0 || errno != ENOSPC)
		return 0;
	error_sys(err, "write");
	if (ftruncate(fd, lseek(fd, 0, SEEK_END)) < 0)
		return error_sys(err, "truncate");
	return -1;
}

/* The file is not touched until all the data has come, and there is room for it. */
static int write_in_place(const char *path, int flags, struct bytes request, struct error *err)
{
	static struct fd_source staged;
	struct stat status;
	auto_fd int fd = open_regular(path, O_WRONLY | flags, &status, err);
	if (fd < 0)
		return -1;
	auto_fd int stage = open_stage(err);
	if (stage < 0)
		return -1;
	if (receive(stage, flow_to_file, err) < 0)
		return -1;
	bool appends = flags & O_APPEND;
	off_t size = lseek(stage, 0, SEEK_CUR);
	off_t start = appends ? lseek(fd, 0, SEEK_END) : 0;
	if (reserve(fd, start, size, err) < 0)
		return -1;
	lseek(stage, 0, SEEK_SET);
	staged.fd = stage;
	struct byte_source source = source_of_fd(&staged);
	if (flow_to_file(&source, fd, err) < 0)
		return -1;
	bool may_be_longer = !appends && !is_synthetic(fd);
	if (may_be_longer && ftruncate(fd, size) < 0)
		return error_sys(err, "truncate");
	return finish_file(fd, request, err);
}

static bool is_mount_point(int fd)
{
	struct statx status;
	if (statx(fd, "", AT_EMPTY_PATH, 0, &status) < 0)
		return false;
	return status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* Gives a new file the owner and the mode of the one that it is to replace. */
static bool make_alike(int fd, const struct stat *old)
{
	if (!session_is_privileged() && fchown(fd, old->st_uid, old->st_gid) < 0)
		return false;
	return fchmod(fd, old->st_mode) == 0;
}

/* Writes a new file, and renames it to `path`. `old` describes what is there, and may be NULL. */
static int write_and_rename(const char *path, const struct stat *old, struct bytes request,
			    struct error *err)
{
	const char *name = strrchr(path, '/') + 1;
	auto_fd int dir =
		open(path_of("%.*s", (int)(name - path), path).text, O_PATH | O_DIRECTORY);
	if (dir < 0)
		return error_sys(err, "open the folder");
	scoped(temp_file) temp = temp_file_for(dir, name);
	mode_t mode = has_mode(request) ? 0600 : 0666;
	auto_fd int fd = openat(dir, temp.temp_name, O_WRONLY | O_CREAT | O_EXCL, mode);
	if (fd < 0 && (!old || errno != EACCES))
		return error_sys(err, "create");
	/* A user who may write to a file but not make one like it can only write in place. */
	if (old && (fd < 0 || !make_alike(fd, old)))
		return write_in_place(path, 0, request, err);

	if (receive(fd, fill_past_cache, err) < 0)
		return -1;
	if (finish_file(fd, request, err) < 0)
		return -1;
	if (temp_file_commit(&temp) < 0)
		return error_sys(err, "replace");
	return 0;
}

static int replace(const char *path, struct bytes request, struct error *err)
{
	struct path real;
	if (!realpath(path, real.text))
		return write_and_rename(path, NULL, request, err);

	/* The old file is not opened for writing, for which an overlay would first copy it. */
	auto_fd int old = open(real.text, O_PATH);
	struct stat status;
	if (old < 0 || fstat(old, &status) < 0)
		return error_sys(err, "open");
	if (access(real.text, W_OK) < 0)
		return error_sys(err, "open");
	if (!S_ISREG(status.st_mode) || is_synthetic(old) || is_mount_point(old))
		return write_in_place(real.text, 0, request, err);
	return write_and_rename(real.text, &status, request, err);
}

static int write_file(const char *path, struct bytes request, struct error *err)
{
	if (field_get_u64(request, FF_APPEND))
		return write_in_place(path, O_CREAT | O_APPEND, request, err);
	return replace(path, request, err);
}

int serve_write(const char *path, struct bytes request, struct error *err)
{
	if (field_get_u64(request, FF_PARENTS)) {
		size_t parent_length = (size_t)(strrchr(path, '/') - path);
		if (make_folders(path, parent_length, err) < 0)
			return -1;
	}
	if (write_file(path, request, err) < 0)
		return -1;
	struct stat status;
	if (stat(path, &status) < 0)
		return error_sys(err, "stat");
	send_entry(path, &status, false);
	return 0;
}

int serve_pack(const char *path, struct bytes request, struct error *err)
{
	scoped(packer) packer = { .sink = data_records_out };
	struct path real = path_of("%s", path);
	struct stat status;
	char name[TAR_NAME_MAX];
	const char *asked = field_get_text(request, FF_PATH);
	pack_name_of(asked ? asked : "", name);
	bool follows = field_get_u64(request, FF_FOLLOW);
	if (follows && !realpath(path, real.text))
		return error_sys(err, "%s", path);
	if (lstat(real.text, &status) < 0)
		return error_sys(err, "%s", path);
	record_send(FR_READY, bytes_of("", 0));
	if (pack_tree(&packer, AT_FDCWD, real.text, name, err) < 0)
		return -1;
	return tar_put_end(&packer.sink, err);
}

int serve_pack_upper(const char *path, struct bytes request, struct error *err)
{
	scoped(packer) packer = { .sink = data_records_out, .is_upper_folder = true };
	record_send(FR_READY, bytes_of("", 0));
	if (pack_tree(&packer, DISK_FOLDER_FILENO, "upper", ".", err) < 0)
		return -1;
	if (engines_pack(DISK_FOLDER_FILENO, &packer.sink, err) < 0)
		return -1;
	return tar_put_end(&packer.sink, err);
}

int serve_unpack(const char *path, struct bytes request, struct error *err)
{
	if (field_get_u64(request, FF_PARENTS) && make_folders(path, strlen(path), err) < 0)
		return -1;
	auto_fd int dir = open(path, O_RDONLY | O_DIRECTORY);
	if (dir < 0)
		return error_sys(err, "%s", path);
	record_send(FR_READY, bytes_of("", 0));
	struct byte_source archive = records_as_source(&(bool){ false });
	struct unpack_options options = {
		.confined = field_get_u64(request, FF_VERB) == FILE_UNPACK_CONFINED,
		.keep_owners = field_get_u64(request, FF_KEEP_OWNERS),
		.fill = fill_past_cache,
	};
	if (unpack_archive(&archive, dir, &options, err) < 0)
		return -1;
	if (syncfs(dir) < 0)
		return error_sys(err, "sync");
	return 0;
}
