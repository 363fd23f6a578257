#include "share/tree.h"

#include <dirent.h>
#include <errno.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "share/backend.h"
#include "wire/fields.h"

#define CHANGES_MAX KIB(512)
#define LISTED_AT_ONCE KIB(8)

void tree_file_clear(struct tree_file *file)
{
	fd_close(&file->fd);
}

int tree_begin(struct tree *tree, enum tree_access access)
{
	if (access == TREE_WRITES && tree->is_read_only)
		return fail_with(EROFS);
	return tree->ops->begin(tree, access);
}

void tree_end(struct tree *tree)
{
	int saved = errno;
	tree->ops->end(tree);
	errno = saved;
}

int tree_open_beneath(int folder, const char *path, int flags)
{
	struct open_how how = {
		.flags = (unsigned)(flags | O_NOFOLLOW | O_CLOEXEC),
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
	};
	return (int)syscall(SYS_openat2, folder, path[0] ? path : ".", &how, sizeof(how));
}

struct share_attributes attributes_of_status(const struct stat *status)
{
	return (struct share_attributes){
		.inode = status->st_ino,
		.size = (uint64_t)status->st_size,
		.blocks = (uint64_t)status->st_blocks,
		.accessed = status->st_atim,
		.modified = status->st_mtim,
		.changed = status->st_ctim,
		.mode = status->st_mode,
		.links = (uint32_t)status->st_nlink,
		.uid = status->st_uid,
		.gid = status->st_gid,
		.device = status->st_rdev,
	};
}

static bool is_plain_name(const char *name, size_t length)
{
	bool is_dots = length <= strlen("..") && strspn(name, ".") >= length;
	return !is_dots;
}

bool tree_name_is_valid(const char *name)
{
	return name && !strchr(name, '/') && is_plain_name(name, strlen(name));
}

/* A path has one spelling, so that a rule about paths cannot be got around. */
static bool path_is_valid(const char *path)
{
	if (!path[0])
		return true;
	for (;;) {
		size_t length = strcspn(path, "/");
		if (!is_plain_name(path, length))
			return false;
		if (!path[length])
			return true;
		path += length + 1;
	}
}

static bool says_it_has_gone(int errnum)
{
	return errnum == ENOENT || errnum == ENOTDIR || errnum == ELOOP;
}

int tree_find(struct tree *tree, const char *path, uint64_t id, struct tree_file *file)
{
	if (!path)
		return fail_with(ESTALE);
	if (!path_is_valid(path))
		return fail_with(EINVAL);
	if (tree->ops->look(tree, tree->root, path, file) < 0)
		return id && says_it_has_gone(errno) ? fail_with(ESTALE) : -1;
	if (id && file->attributes.id != id) {
		tree_file_clear(file);
		return fail_with(ESTALE);
	}
	file->path = path;
	file->is_protected = tree_protects(tree, file, NULL, CHANGE_OF_FILE);
	return 0;
}

int tree_look_up(struct tree *tree, const struct tree_file *folder, const char *name,
		 struct tree_file *file)
{
	if (!tree_name_is_valid(name))
		return fail_with(EINVAL);
	if (tree->ops->look(tree, folder->fd, name, file) < 0)
		return -1;
	file->path = NULL;
	file->is_protected = tree_protects(tree, folder, name, CHANGE_OF_FILE);
	return 0;
}

int tree_describe(struct tree *tree, struct tree_file *file)
{
	return tree->ops->describe(tree, file);
}

int tree_read_link(struct tree *tree, const struct tree_file *link, struct buffer *target)
{
	if (!S_ISLNK(link->attributes.mode))
		return fail_with(EINVAL);
	return tree->ops->read_link(tree, link, target);
}

enum listing { LISTING_FAILED = -1, LISTING_STOPPED, LISTING_GOES_ON };

static enum listing list_entry(struct tree *tree, const struct tree_file *folder,
			       const struct dirent64 *entry, tree_visitor *visit, void *context)
{
	scoped(tree_file) file = TREE_FILE_CLOSED;
	if (!tree_name_is_valid(entry->d_name)) {
		file.attributes.mode = S_IFDIR;
		file.attributes.inode = entry->d_ino;
	} else if (tree->ops->look(tree, folder->fd, entry->d_name, &file) < 0) {
		return errno == ENOENT ? LISTING_GOES_ON : LISTING_FAILED;
	}
	if (!visit(context, entry->d_name, &file.attributes, (uint64_t)entry->d_off))
		return LISTING_STOPPED;
	return LISTING_GOES_ON;
}

int tree_list(struct tree *tree, const struct tree_file *folder, uint64_t offset,
	      tree_visitor *visit, void *context)
{
	auto_fd int stream = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (stream < 0 || lseek(stream, (off_t)offset, SEEK_SET) < 0)
		return -1;
	_Alignas(struct dirent64) char batch[LISTED_AT_ONCE];
	for (;;) {
		ssize_t size = getdents64(stream, batch, sizeof(batch));
		if (size <= 0)
			return (int)size;
		for (const char *at = batch; at < batch + size;) {
			const struct dirent64 *entry = (const void *)at;
			enum listing listing = list_entry(tree, folder, entry, visit, context);
			if (listing != LISTING_GOES_ON)
				return listing;
			at += entry->d_reclen;
		}
	}
}

int64_t cost_of_contents(uint32_t mode, uint64_t size)
{
	if (S_ISDIR(mode))
		return COST_OF_BLOCK;
	size = lesser(size, COST_MAX);
	return (int64_t)((size + COST_OF_BLOCK - 1) / COST_OF_BLOCK * COST_OF_BLOCK);
}

int tree_charge(struct tree *tree, int64_t growth, uint64_t written)
{
	return tree->ops->charge ? tree->ops->charge(tree, growth, written) : 0;
}

bool tree_protects(struct tree *tree, const struct tree_file *folder, const char *name,
		   enum tree_change change)
{
	if (!tree->ops->protects)
		return false;
	if (!folder->path)
		return true;
	scoped(buffer) path = { 0 };
	buffer_add_text(&path, folder->path);
	if (name)
		buffer_printf(&path, "/%s", name);
	return tree->ops->protects(tree, buffer_text(&path), change);
}

static void report(struct tree *tree, uint64_t id, const char *name, bool is_of_contents)
{
	if (tree->changes.len > CHANGES_MAX)
		tree->has_everything_changed = true;
	if (tree->has_everything_changed)
		return;
	scoped(buffer) change = { 0 };
	field_put_u64(&change, SF_ID, id);
	field_put_text(&change, SF_NAME, name);
	if (is_of_contents)
		field_put_u64(&change, SF_CONTENTS, true);

	/* A file that is being written changes again and again. */
	size_t length = FIELD_OVERHEAD + change.len;
	field_put(&tree->changes, SF_CHANGE, buffer_bytes(&change));
	if (tree->changes.len < 2 * length)
		return;
	const uint8_t *added = tree->changes.at + tree->changes.len - length;
	if (memcmp(added - length, added, length) == 0)
		tree->changes.len -= length;
}

void tree_report_file(struct tree *tree, uint64_t id)
{
	report(tree, id, NULL, false);
}

void tree_report_name(struct tree *tree, uint64_t folder_id, const char *name)
{
	report(tree, folder_id, name, false);
}

void tree_report_contents(struct tree *tree, uint64_t folder_id, const char *name)
{
	report(tree, folder_id, name, true);
}
