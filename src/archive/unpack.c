#include "archive/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/temp_file.h"

#define FOLDERS_MAX 1000000

struct unpacker {
	int dir;
	const struct unpack_options *options;
	struct tar_reader reader;
	/* A folder gets its mode and time last: filling it needs the one and changes the other. */
	struct late_folder {
		char *name;
		mode_t mode;
		struct timespec modified;
	} *folders;
	size_t folder_count, folder_bytes;
};

static void unpacker_clear(struct unpacker *unpacker)
{
	for (size_t i = 0; i < unpacker->folder_count; i++)
		free(unpacker->folders[i].name);
	free(unpacker->folders);
}

static int settle_name(const struct unpack_options *options, char *name, struct error *err)
{
	if (!tar_name_tidy(name))
		return error_set(err, ERR_INVALID, "the archive has a name with '..' in it");
	if (!options->top)
		return 0;
	const char *rest = text_equal(options->top, ".") ? name : text_after(name, options->top);
	if (!rest || (rest != name && *rest && *rest != '/'))
		return error_set(err, ERR_INVALID,
				 "the archive holds '%s', which was not asked for", name);
	struct path renamed = path_of("%s/%s", options->new_top, rest);
	if (!renamed.text[0] || !tar_name_tidy(renamed.text))
		return error_set(err, ERR_INVALID, "a name in the archive is too long");
	text_format(name, TAR_NAME_MAX, "%s", renamed.text);
	return 0;
}

/* One name at a time, so that no link is followed unseen. What is missing is made. */
static int open_folder(const struct unpacker *unpacker, const char *path, size_t length)
{
	int flags =
		O_PATH | O_DIRECTORY | O_CLOEXEC | (unpacker->options->confined ? O_NOFOLLOW : 0);
	struct path names = path_of("%.*s", (int)length, path);
	auto_fd int folder = openat(unpacker->dir, ".", flags);
	for (char *rest = names.text, *name; folder >= 0 && (name = strsep(&rest, "/")) && *name;) {
		int inner = openat(folder, name, flags);
		if (inner < 0 && errno == ENOENT && mkdirat(folder, name, 0777) == 0)
			inner = openat(folder, name, flags);
		fd_close(&folder);
		folder = inner;
	}
	return fd_take(&folder);
}

static int open_parent(const struct unpacker *unpacker, const char *path, const char **name)
{
	const char *slash = strrchr(path, '/');
	*name = slash ? slash + 1 : path;
	return open_folder(unpacker, path, slash ? (size_t)(slash - path) : 0);
}

static mode_t mode_of(const struct unpacker *unpacker, const struct tar_entry *entry)
{
	return (mode_t)entry->mode & (unpacker->options->confined ? 01777 : 07777);
}

/* Attributes come after the owner, since a change of owner drops capabilities. As in tar, those
 * that the file system or the user cannot have are passed over. */
static int set_owner_and_attributes(const struct unpacker *unpacker, int fd,
				    const struct tar_entry *entry)
{
	if (unpacker->options->keep_owners && fchown(fd, (uid_t)entry->uid, (gid_t)entry->gid) < 0)
		return -1;
	struct bytes attributes = buffer_bytes(&entry->attributes), value;
	for (const char *name;
	     !unpacker->options->confined && tar_next_attribute(&attributes, &name, &value);)
		if (fsetxattr(fd, name, value.at, value.len, 0) < 0 && errno == ENOSPC)
			return -1;
	return 0;
}

static int make_folder(struct unpacker *unpacker, int parent, const char *name,
		       const struct tar_entry *entry, struct error *err)
{
	int flags =
		O_RDONLY | O_DIRECTORY | O_CLOEXEC | (unpacker->options->confined ? O_NOFOLLOW : 0);
	if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
		return error_sys(err, "create");
	auto_fd int folder = openat(parent, name, flags);
	if (folder < 0 || set_owner_and_attributes(unpacker, folder, entry) < 0)
		return error_sys(err, "create");

	unpacker->folder_bytes += strlen(entry->name);
	if (unpacker->folder_count == FOLDERS_MAX || unpacker->folder_bytes > MIB(256))
		return error_set(err, ERR_INVALID, "the archive has too many folders");
	if (unpacker->folder_count % 1024 == 0)
		unpacker->folders = xrealloc(unpacker->folders, (unpacker->folder_count + 1024) *
									sizeof(*unpacker->folders));
	unpacker->folders[unpacker->folder_count++] =
		(struct late_folder){ xstrdup(entry->name), mode_of(unpacker, entry),
				      entry->modified };
	return 0;
}

static int make_file(struct unpacker *unpacker, const struct temp_file *temp,
		     const struct tar_entry *entry, struct error *err)
{
	auto_fd int fd =
		openat(temp->dir, temp->temp_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct byte_source contents = tar_contents(&unpacker->reader);
	file_filler *fill = unpacker->options->fill ? unpacker->options->fill : flow_to_file;
	if (fd < 0)
		return error_sys(err, "create");
	if (fill(&contents, fd, err) < 0)
		return -1;
	if (set_owner_and_attributes(unpacker, fd, entry) < 0 ||
	    fchmod(fd, mode_of(unpacker, entry)) < 0 ||
	    futimens(fd, (struct timespec[]){ entry->modified, entry->modified }) < 0 ||
	    close(fd_take(&fd)) < 0)
		return error_sys(err, "write");
	return 0;
}

static int make_hard_link(const struct unpacker *unpacker, const struct temp_file *temp,
			  struct tar_entry *entry, struct error *err)
{
	if (settle_name(unpacker->options, entry->link, err) < 0)
		return -1;
	const char *name;
	auto_fd int parent = open_parent(unpacker, entry->link, &name);
	if (parent < 0 || linkat(parent, name, temp->dir, temp->temp_name, 0) < 0)
		return error_sys(err, "link to %s", entry->link);
	return 0;
}

static int make_node(const struct unpacker *unpacker, const struct temp_file *temp,
		     const struct tar_entry *entry, struct error *err)
{
	int dir = temp->dir;
	const char *name = temp->temp_name;
	if ((entry->type == TAR_SYMLINK ? symlinkat(entry->link, dir, name)
					: mknodat(dir, name, tar_file_type(entry->type) | 0600,
						  makedev(entry->major, entry->minor))) < 0 ||
	    (unpacker->options->keep_owners &&
	     fchownat(dir, name, (uid_t)entry->uid, (gid_t)entry->gid, AT_SYMLINK_NOFOLLOW) < 0) ||
	    (entry->type != TAR_SYMLINK && fchmodat(dir, name, mode_of(unpacker, entry), 0) < 0) ||
	    utimensat(dir, name, (struct timespec[]){ entry->modified, entry->modified },
		      AT_SYMLINK_NOFOLLOW) < 0)
		return error_sys(err, "create");
	return 0;
}

static int make_entry(struct unpacker *unpacker, struct tar_entry *entry, struct error *err)
{
	bool is_device = entry->type == TAR_CHARACTER_DEVICE || entry->type == TAR_BLOCK_DEVICE;
	if (!entry->name[0] && entry->type != TAR_FOLDER)
		return error_set(err, ERR_INVALID, "it is not a folder");
	/* The folder that we were given keeps its own mode and owner. */
	if (!entry->name[0] || (is_device && unpacker->options->confined))
		return 0;
	const char *name;
	auto_fd int parent = open_parent(unpacker, entry->name, &name);
	if (parent < 0)
		return error_sys(err, "enter its folder");
	if (entry->type == TAR_FOLDER)
		return make_folder(unpacker, parent, name, entry, err);

	scoped(temp_file) temp = temp_file_for(parent, name);
	int made = entry->type == TAR_FILE        ? make_file(unpacker, &temp, entry, err)
		   : entry->type == TAR_HARD_LINK ? make_hard_link(unpacker, &temp, entry, err)
						  : make_node(unpacker, &temp, entry, err);
	if (made < 0)
		return -1;
	if (temp_file_commit(&temp) < 0)
		return error_sys(err, "replace");
	return 0;
}

/* A folder that was somebody else's stays as it is. */
static void finish_folders(const struct unpacker *unpacker)
{
	for (size_t i = unpacker->folder_count; i-- > 0;) {
		const struct late_folder *late = &unpacker->folders[i];
		auto_fd int place = open_folder(unpacker, late->name, strlen(late->name));
		auto_fd int folder = place < 0 ? -1 : openat(place, ".", O_RDONLY | O_CLOEXEC);
		if (folder >= 0 && fchmod(folder, late->mode) == 0)
			futimens(folder, (struct timespec[]){ late->modified, late->modified });
	}
}

int unpack_archive(const struct byte_source *archive, int dir, const struct unpack_options *options,
		   struct error *err)
{
	scoped(unpacker) unpacker = { dir, options, { *archive } };
	scoped(tar_entry) entry = { 0 };
	int found;
	while ((found = tar_next(&unpacker.reader, &entry, err)) > 0) {
		found = settle_name(options, entry.name, err);
		if (found == 0 && make_entry(&unpacker, &entry, err) < 0)
			found = error_wrap(err, "%.300s", entry.name[0] ? entry.name : ".");
		if (found < 0)
			break;
	}
	finish_folders(&unpacker);
	/* Only the source's own end shows that nothing was cut off. */
	if (found < 0)
		return -1;
	return flow_drain(archive, err);
}
