#include "store/bucket/archive.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"

const struct error_cause archive_missing = { "missing" };
const struct error_cause archive_damaged = { "damaged" };
const struct error_cause archive_foreign = { "sealed under another master key" };
const struct error_cause archive_too_new = { "from a newer release of Airlock" };

int archive_fail(const char *name, const struct error_cause *cause, struct error *err)
{
	error_fill(err, ERR_PRECONDITION, "the bucket's copy of %s is %s", name,
		   cause->description);
	err->cause = cause;
	return -1;
}

bool archive_name_valid(const char *name)
{
	if (!text_made_of(name, LETTERS DIGITS "._+-", 1, ARCHIVE_NAME_SIZE - 1))
		return false;
	return name[0] != '.';
}

struct archive archive_named(const char *name)
{
	struct archive archive = { 0 };
	if (archive_name_valid(name))
		text_copy(archive.name, name);
	return archive;
}

static void file_clear(struct archive_file *file)
{
	fd_close(&file->fd);
	fd_close(&file->base_fd);
	strings_clear(&file->pieces);
	free(file->unchanged.items);
}

void archive_clear(struct archive *archive)
{
	for (size_t i = 0; i < archive->file_count; i++)
		file_clear(&archive->files[i]);
	free(take(archive->files));
	archive->file_count = 0;
	strings_clear(&archive->needs);
	strings_clear(&archive->ancestors);
}

struct archive_file *archive_append(struct archive *archive)
{
	archive->files =
		xrealloc(archive->files, (archive->file_count + 1) * sizeof(*archive->files));
	archive->files[archive->file_count] = (struct archive_file){ .fd = -1, .base_fd = -1 };
	return &archive->files[archive->file_count++];
}

static int open_own(int dir, const char *path, struct stat *status, struct error *err)
{
	auto_fd int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, status) < 0)
		return error_sys(err, "open %s", path);
	if (!S_ISREG(status->st_mode) || status->st_uid != geteuid())
		return error_set(err, ERR_INTERNAL, "%s is not a file of the daemon's", path);
	return fd_take(&fd);
}

int archive_add_file(struct archive *archive, int dir, const char *path, const char *name,
		     struct error *err)
{
	if (!archive_name_valid(name))
		return error_set(err, ERR_INTERNAL, "an archive cannot hold a file named %s", name);
	struct stat status;
	int fd = open_own(dir, path, &status, err);
	if (fd < 0)
		return -1;
	struct archive_file *file = archive_append(archive);
	text_copy(file->name, name);
	file->fd = fd;
	file->mode = status.st_mode & ACCESSPERMS;
	file->size = (uint64_t)status.st_size;
	return 0;
}

struct archive_file *archive_find_file(const struct archive *archive, const char *name)
{
	for (size_t i = 0; i < archive->file_count; i++)
		if (text_equal(archive->files[i].name, name))
			return &archive->files[i];
	return NULL;
}

void archive_keep_files(struct archive *archive, const struct strings *names)
{
	size_t kept = 0;
	for (size_t i = 0; i < archive->file_count; i++) {
		if (strings_contain(names, archive->files[i].name))
			archive->files[kept++] = archive->files[i];
		else
			file_clear(&archive->files[i]);
	}
	archive->file_count = kept;
}

static void add_need(struct archive *archive, const char *name)
{
	if (!strings_contain(&archive->needs, name))
		strings_add(&archive->needs, "%s", name);
}

int archive_set_base(struct archive *archive, struct archive_file *file, const char *path,
		     const char *base, struct error *err)
{
	file->base_fd = open_own(AT_FDCWD, path, &(struct stat){ 0 }, err);
	if (file->base_fd < 0)
		return -1;
	text_copy(file->base, base);
	add_need(archive, base);
	return 0;
}

void archive_set_parent(struct archive *archive, const struct archive *parent)
{
	add_need(archive, parent->name);
	strings_add(&archive->ancestors, "%s", parent->name);
	for (size_t i = 0; i < parent->ancestors.count; i++)
		strings_add(&archive->ancestors, "%s", parent->ancestors.items[i]);
	archive->chain_bytes = parent->chain_bytes;
}

bool archive_inherits(const struct archive *archive, const struct archive_file *file)
{
	return archive->ancestors.count && text_equal(file->base, archive->ancestors.items[0]);
}
