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
#define FOLDER_NAMES_MAX MIB(256)
#define FOLDERS_PER_GROWTH 1024

struct unpacker {
	int dir;
	const struct unpack_options *options;
	struct tar_reader reader;
	/* A folder gets its mode and time last: filling it needs the one and changes the other. */
	struct deferred_folder {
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

static int resolve_name(const char *top, const char *new_top, char *name, struct error *err)
{
	if (!tar_name_tidy(name))
		return error_set(err, ERR_INVALID, "the archive has a name with '..' in it");
	if (!top)
		return 0;
	const char *rest = text_equal(top, ".") ? name : text_after(name, top);
	if (!rest || (rest != name && *rest && *rest != '/'))
		return error_set(err, ERR_INVALID,
				 "the archive holds '%s', which was not asked for", name);
	struct path renamed = path_of("%s/%s", new_top, rest);
	if (!renamed.text[0] || !tar_name_tidy(renamed.text))
		return error_set(err, ERR_INVALID, "a name in the archive is too long");
	text_format(name, TAR_NAME_MAX, "%s", renamed.text);
	return 0;
}

int unpack_rename(struct tar_entry *entry, const char *top, const char *new_top, struct error *err)
{
	if (entry->type == TAR_HARD_LINK && resolve_name(top, new_top, entry->link, err) < 0)
		return -1;
	return resolve_name(top, new_top, entry->name, err);
}

static int open_flags(const struct unpacker *unpacker)
{
	return O_DIRECTORY | O_CLOEXEC | (unpacker->options->confined ? O_NOFOLLOW : 0);
}

static int open_or_create(int parent, const char *name, int flags)
{
	int folder = openat(parent, name, flags);
	if (folder >= 0 || errno != ENOENT)
		return folder;
	if (mkdirat(parent, name, 0777) < 0)
		return -1;
	return openat(parent, name, flags);
}

/* Walks a path one name at a time, so that no link is followed unseen, and creates the folders
 * that are missing. */
static int open_folder(const struct unpacker *unpacker, const char *path, size_t length)
{
	int flags = O_PATH | open_flags(unpacker);
	struct path names = path_of("%.*s", (int)length, path);
	auto_fd int folder = openat(unpacker->dir, ".", flags);
	for (char *rest = names.text; rest && folder >= 0;) {
		const char *name = strsep(&rest, "/");
		if (!*name)
			break;
		int inner = open_or_create(folder, name, flags);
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
	if (unpacker->options->confined)
		return 0;
	struct bytes attributes = buffer_bytes(&entry->attributes), value;
	for (const char *name; tar_next_attribute(&attributes, &name, &value);)
		if (fsetxattr(fd, name, value.at, value.len, 0) < 0 && errno == ENOSPC)
			return -1;
	return 0;
}

static int defer_folder(struct unpacker *unpacker, const struct tar_entry *entry, struct error *err)
{
	unpacker->folder_bytes += strlen(entry->name);
	if (unpacker->folder_count == FOLDERS_MAX || unpacker->folder_bytes > FOLDER_NAMES_MAX)
		return error_set(err, ERR_INVALID, "the archive has too many folders");
	if (unpacker->folder_count % FOLDERS_PER_GROWTH == 0) {
		size_t capacity = unpacker->folder_count + FOLDERS_PER_GROWTH;
		unpacker->folders =
			xrealloc(unpacker->folders, capacity * sizeof(*unpacker->folders));
	}
	unpacker->folders[unpacker->folder_count++] = (struct deferred_folder){
		.name = xstrdup(entry->name),
		.mode = mode_of(unpacker, entry),
		.modified = entry->modified,
	};
	return 0;
}

static int make_folder(struct unpacker *unpacker, int parent, const char *name,
		       const struct tar_entry *entry, struct error *err)
{
	if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
		return error_sys(err, "create");
	auto_fd int folder = openat(parent, name, O_RDONLY | open_flags(unpacker));
	if (folder < 0 || set_owner_and_attributes(unpacker, folder, entry) < 0)
		return error_sys(err, "create");
	return defer_folder(unpacker, entry, err);
}

static int set_file_metadata(const struct unpacker *unpacker, int fd, const struct tar_entry *entry)
{
	if (set_owner_and_attributes(unpacker, fd, entry) < 0)
		return -1;
	if (fchmod(fd, mode_of(unpacker, entry)) < 0)
		return -1;
	return futimens(fd, (struct timespec[]){ entry->modified, entry->modified });
}

static int make_file(struct unpacker *unpacker, const struct temp_file *temp,
		     const struct tar_entry *entry, struct error *err)
{
	auto_fd int fd =
		openat(temp->dir, temp->temp_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return error_sys(err, "create");
	struct byte_source contents = tar_contents(&unpacker->reader);
	file_filler *fill = unpacker->options->fill ?: flow_to_file;
	if (fill(&contents, fd, err) < 0)
		return -1;
	if (set_file_metadata(unpacker, fd, entry) < 0)
		return error_sys(err, "write");
	if (close(fd_take(&fd)) < 0)
		return error_sys(err, "write");
	return 0;
}

static int make_hard_link(const struct unpacker *unpacker, const struct temp_file *temp,
			  struct tar_entry *entry, struct error *err)
{
	const char *name;
	auto_fd int parent = open_parent(unpacker, entry->link, &name);
	if (parent < 0 || linkat(parent, name, temp->dir, temp->temp_name, 0) < 0)
		return error_sys(err, "link to %s", entry->link);
	return 0;
}

static int create_node(int dir, const char *name, const struct tar_entry *entry)
{
	if (entry->type == TAR_SYMLINK)
		return symlinkat(entry->link, dir, name);
	return mknodat(dir, name, tar_file_type(entry->type) | 0600,
		       makedev(entry->major, entry->minor));
}

static int set_node_metadata(const struct unpacker *unpacker, int dir, const char *name,
			     const struct tar_entry *entry)
{
	if (unpacker->options->keep_owners &&
	    fchownat(dir, name, (uid_t)entry->uid, (gid_t)entry->gid, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (entry->type != TAR_SYMLINK && fchmodat(dir, name, mode_of(unpacker, entry), 0) < 0)
		return -1;
	return utimensat(dir, name, (struct timespec[]){ entry->modified, entry->modified },
			 AT_SYMLINK_NOFOLLOW);
}

/* Makes a symbolic link, a device or a FIFO. */
static int make_node(const struct unpacker *unpacker, const struct temp_file *temp,
		     const struct tar_entry *entry, struct error *err)
{
	if (create_node(temp->dir, temp->temp_name, entry) < 0)
		return error_sys(err, "create");
	if (set_node_metadata(unpacker, temp->dir, temp->temp_name, entry) < 0)
		return error_sys(err, "create");
	return 0;
}

static int make_temp(struct unpacker *unpacker, const struct temp_file *temp,
		     struct tar_entry *entry, struct error *err)
{
	switch (entry->type) {
	case TAR_FILE:
		return make_file(unpacker, temp, entry, err);
	case TAR_HARD_LINK:
		return make_hard_link(unpacker, temp, entry, err);
	default:
		return make_node(unpacker, temp, entry, err);
	}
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
	if (make_temp(unpacker, &temp, entry, err) < 0)
		return -1;
	if (temp_file_commit(&temp) < 0)
		return error_sys(err, "replace");
	return 0;
}

/* A folder that was somebody else's stays as it is. */
static void finish_folders(const struct unpacker *unpacker)
{
	for (size_t i = unpacker->folder_count; i-- > 0;) {
		const struct deferred_folder *deferred = &unpacker->folders[i];
		auto_fd int place = open_folder(unpacker, deferred->name, strlen(deferred->name));
		if (place < 0)
			continue;
		auto_fd int folder = openat(place, ".", O_RDONLY | O_CLOEXEC);
		if (folder >= 0 && fchmod(folder, deferred->mode) == 0)
			futimens(folder,
				 (struct timespec[]){ deferred->modified, deferred->modified });
	}
}

static int make_entries(struct unpacker *unpacker, struct error *err)
{
	const struct unpack_options *options = unpacker->options;
	scoped(tar_entry) entry = { 0 };
	for (;;) {
		enum tar_result found = tar_next(&unpacker->reader, &entry, err);
		if (found == TAR_FAILED)
			return -1;
		if (found == TAR_END)
			return 0;
		if (unpack_rename(&entry, options->top, options->new_top, err) < 0)
			return -1;
		bool is_wanted = true;
		if (options->admit && options->admit(options->context, &entry, &is_wanted, err) < 0)
			return -1;
		if (is_wanted && make_entry(unpacker, &entry, err) < 0)
			return error_wrap(err, "%.300s", entry.name[0] ? entry.name : ".");
	}
}

int unpack_archive(const struct byte_source *archive, int dir, const struct unpack_options *options,
		   struct error *err)
{
	scoped(unpacker) unpacker = { dir, options, { *archive } };
	int result = make_entries(&unpacker, err);
	finish_folders(&unpacker);
	if (result < 0)
		return -1;
	/* Only the source's own end shows that nothing was cut off. */
	return flow_drain(archive, err);
}
