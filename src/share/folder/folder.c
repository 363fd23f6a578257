#include "share/folder/folder.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/file.h"
#include "share/folder/git_guard.h"
#include "share/folder/watches.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)
#define FNV_OFFSET 0xcbf29ce484222325
#define FNV_PRIME 0x100000001b3

struct local_folder {
	struct tree tree;
	char *real_path;
	bool guards_git;
	uint64_t root_identity;
	struct folder_watches watches;
};

static struct local_folder *folder_of(const struct tree *tree)
{
	return container_of(tree, struct local_folder, tree);
}

/* A file is only ever opened with O_PATH by its name, since it may be a device or a FIFO. Whatever
 * needs more goes through this path, which leads to that very file. */
static struct path path_of_descriptor(int fd)
{
	return path_of("/proc/self/fd/%d", fd);
}

static uint64_t hash_in(uint64_t hash, const void *data, size_t size)
{
	for (const uint8_t *byte = data; size--; byte++)
		hash = (hash ^ *byte) * FNV_PRIME;
	return hash;
}

/* Inode numbers are used again at once. A file's handle also has its generation. */
static uint64_t identity_of(int fd, const struct stat *status)
{
	uint64_t hash = hash_in(FNV_OFFSET, &status->st_dev, sizeof(status->st_dev));
	hash = hash_in(hash, &status->st_ino, sizeof(status->st_ino));
	hash = hash_in(hash, &(mode_t){ status->st_mode & S_IFMT }, sizeof(mode_t));
	union {
		struct file_handle head;
		char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
	} handle = { .head.handle_bytes = MAX_HANDLE_SZ };
	if (name_to_handle_at(fd, "", &handle.head, &(int){ 0 }, AT_EMPTY_PATH) == 0)
		hash = hash_in(hash, handle.head.f_handle, handle.head.handle_bytes);
	return greater(hash, SHARE_ROOT_ID + 1);
}

static int describe(struct tree *tree, struct tree_file *file)
{
	struct stat status;
	if (fstat(file->fd, &status) < 0)
		return -1;
	uint64_t id = file->attributes.id ?: identity_of(file->fd, &status);
	file->attributes = attributes_of_status(&status);
	file->attributes.id = id == folder_of(tree)->root_identity ? SHARE_ROOT_ID : id;
	return 0;
}

/* inotify hears only of the changes that are made through this host's kernel. */
static bool may_change_elsewhere(int fd)
{
	static const long kinds[] = {
		NFS_SUPER_MAGIC,  SMB2_SUPER_MAGIC, CIFS_SUPER_MAGIC,
		CEPH_SUPER_MAGIC, FUSE_SUPER_MAGIC, V9FS_MAGIC,
	};
	struct statfs system;
	if (fstatfs(fd, &system) < 0)
		return true;
	FOREACH(kind, kinds)
		if (system.f_type == *kind)
			return true;
	return false;
}

static int describe_and_watch(struct tree *tree, struct tree_file *file)
{
	file->attributes.id = 0;
	if (describe(tree, file) < 0)
		return -1;
	if (!S_ISDIR(file->attributes.mode) || tree->is_unwatched)
		return 0;
	bool is_watched = folder_watches_add(
		&folder_of(tree)->watches, path_of_descriptor(file->fd).text, file->attributes.id);
	/* A folder that the user may not read shows the guest nothing to cache. */
	if ((!is_watched && errno != EACCES) || may_change_elsewhere(file->fd))
		tree->is_unwatched = true;
	return 0;
}

static int look(struct tree *tree, int folder, const char *path, struct tree_file *file)
{
	file->fd = tree_open_beneath(folder, path, O_PATH);
	return file->fd < 0 ? -1 : describe_and_watch(tree, file);
}

static bool is_set_id_file(uint32_t mode)
{
	return !S_ISDIR(mode) && mode & SET_ID_BITS;
}

static int reopen(struct tree *tree, const struct tree_file *file, int access)
{
	/* A write by root would leave the set-id bits in place. */
	if (access != O_RDONLY && is_set_id_file(file->attributes.mode))
		return fail_with(EPERM);
	return open(path_of_descriptor(file->fd).text, access | O_CLOEXEC);
}

static int make_other_than_regular(int folder, const char *name, const struct new_file *wanted)
{
	if (S_ISDIR(wanted->mode))
		return mkdirat(folder, name, wanted->mode & ALLPERMS);
	if (S_ISLNK(wanted->mode))
		return symlinkat(wanted->target, folder, name);
	if (S_ISFIFO(wanted->mode) || S_ISSOCK(wanted->mode))
		return mknodat(folder, name, wanted->mode, 0);
	return fail_with(EPERM);
}

static int make(struct tree *tree, const struct tree_file *folder, const char *name,
		const struct new_file *wanted, struct tree_file *made)
{
	if (is_set_id_file(wanted->mode))
		return fail_with(EPERM);
	if (S_ISREG(wanted->mode)) {
		made->fd = openat(folder->fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
				  wanted->mode & ALLPERMS);
		return made->fd < 0 ? -1 : describe_and_watch(tree, made);
	}
	if (make_other_than_regular(folder->fd, name, wanted) < 0)
		return -1;
	return look(tree, folder->fd, name, made);
}

static int read_link(struct tree *tree, const struct tree_file *link, struct buffer *target)
{
	ssize_t length = readlinkat(link->fd, "", (char *)buffer_room(target, PATH_MAX), PATH_MAX);
	if (length < 0)
		return -1;
	buffer_grew(target, (size_t)length);
	return 0;
}

/* A change of owner succeeds and does nothing, so that tar and cp work. */
static int set_owner_and_mode(struct tree *tree, const struct tree_file *file,
			      const struct share_attributes *wanted)
{
	uint32_t mode = file->attributes.mode;
	if (wanted->mode == mode)
		return 0;
	if (is_set_id_file(wanted->mode) || S_ISLNK(mode) || S_ISCHR(mode) || S_ISBLK(mode))
		return fail_with(EPERM);
	return chmod(path_of_descriptor(file->fd).text, wanted->mode & ALLPERMS);
}

static int check_link(struct tree *tree, const struct tree_file *file)
{
	uint32_t mode = file->attributes.mode;
	if (is_set_id_file(mode) || S_ISCHR(mode) || S_ISBLK(mode))
		return fail_with(EPERM);
	return 0;
}

static int measure(struct tree *tree, uint64_t *size, uint64_t *available)
{
	struct statfs system;
	if (fstatfs(tree->root, &system) < 0)
		return -1;
	*size = system.f_blocks * (uint64_t)system.f_frsize;
	*available = system.f_bavail * (uint64_t)system.f_frsize;
	return 0;
}

/* The folder may itself be a repository's `.git`, or lie inside one. */
static bool protects(struct tree *tree, const char *path, enum tree_change change)
{
	const struct local_folder *folder = folder_of(tree);
	if (!folder->guards_git)
		return false;
	auto_free char *whole = xformat("%s/%s", folder->real_path, path);
	return git_guard_protects(whole, change);
}

static void report_changes(struct tree *tree)
{
	folder_watches_report(&folder_of(tree)->watches, tree);
}

static int begin(struct tree *tree, enum tree_access access)
{
	report_changes(tree);
	return 0;
}

static void rewind_changes(struct tree *tree, uint64_t era, uint64_t position)
{
	tree->has_everything_changed = true;
}

static void note_name(struct tree *tree, uint64_t id, const char *name)
{
	strings_add(&folder_of(tree)->watches.own_names, "%s", name);
}

static void note_file(struct tree *tree, uint64_t id, const char *path)
{
	if (path)
		note_name(tree, id, basename(path));
}

static const struct tree_ops ops = {
	.begin = begin,
	.end = report_changes,
	.rewind = rewind_changes,
	.note_file = note_file,
	.note_name = note_name,
	.look = look,
	.describe = describe,
	.reopen = reopen,
	.make = make,
	.read_link = read_link,
	.set_owner_and_mode = set_owner_and_mode,
	.measure = measure,
	.protects = protects,
	.check_link = check_link,
};

struct tree *local_folder_open(const char *path, const struct folder_options *options,
			       struct error *err)
{
	auto_free char *real_path = realpath(path, NULL);
	auto_fd int root = real_path ? open(real_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	struct stat status;
	if (root < 0 || fstat(root, &status) < 0) {
		error_fill_errno(err, "open the folder %s", path);
		return NULL;
	}
	struct local_folder *folder = xzalloc(sizeof(*folder));
	folder->root_identity = identity_of(root, &status);
	folder->tree = (struct tree){ &ops, fd_take(&root), options->is_read_only };
	folder->real_path = take(real_path);
	folder->guards_git = options->guards_git;
	folder_watches_open(&folder->watches);
	return &folder->tree;
}

void local_folder_close(struct tree *tree)
{
	if (!tree)
		return;
	struct local_folder *folder = folder_of(tree);
	folder_watches_clear(&folder->watches);
	buffer_clear(&tree->changes);
	fd_close(&tree->root);
	free(folder->real_path);
	free(folder);
}

int local_folder_events(const struct tree *tree)
{
	return folder_of(tree)->watches.inotify;
}
