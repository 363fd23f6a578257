#include "share/open_files.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/alloc.h"

/* The analyser takes the bytes of a key for garbage, and loses track of the table's links. */
// NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult,clang-analyzer-unix.Malloc)
struct open_file *open_files_get(const struct open_files *files, uint64_t id)
{
	struct open_file *open;
	HASH_FIND(hh, files->by_id, &id, sizeof(id), open);
	return open;
}

static struct open_file *insert(struct open_files *files, struct tree_file *file, bool is_writable)
{
	struct tree *tree = files->tree;
	if (HASH_COUNT(files->by_id) == OPEN_FILES_MAX) {
		errno = ENFILE;
		return NULL;
	}
	if (tree->ops->mark_open && tree->ops->mark_open(tree, file->attributes.id) < 0)
		return NULL;
	struct open_file *open = xzalloc(sizeof(*open));
	*open = (struct open_file){ *file, is_writable,
				    .locks.owners_in_all = &files->lock_owners };
	open->file.fd = fd_take(&file->fd);
	HASH_ADD(hh, files->by_id, file.attributes.id, sizeof(uint64_t), open);
	return open;
}

void open_files_close(struct open_files *files, struct open_file *open)
{
	struct tree *tree = files->tree;
	HASH_DEL(files->by_id, open);
	file_locks_clear(&open->locks);
	tree_file_clear(&open->file);
	if (tree->ops->mark_closed)
		tree->ops->mark_closed(tree, open->file.attributes.id);
	free(open);
}

void open_files_clear(struct open_files *files)
{
	while (files->by_id)
		open_files_close(files, files->by_id);
}
// NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult,clang-analyzer-unix.Malloc)

struct open_file *open_files_adopt(struct open_files *files, struct tree_file *made)
{
	/* A local folder's file system may have given a new file the id of one that is open. */
	struct open_file *earlier = open_files_get(files, made->attributes.id);
	if (earlier)
		open_files_close(files, earlier);
	return insert(files, made, true);
}

static int reopen(struct tree *tree, const struct tree_file *file, bool writes)
{
	if (!S_ISREG(file->attributes.mode))
		return fail_with(S_ISDIR(file->attributes.mode) ? EISDIR : EINVAL);
	if (writes && tree->is_read_only)
		return fail_with(EROFS);
	if (writes && file->is_protected)
		return fail_with(EPERM);
	return tree->ops->reopen(tree, file, writes ? O_RDWR : O_RDONLY);
}

int open_files_make_writable(struct open_files *files, struct open_file *open)
{
	if (open->is_writable)
		return 0;
	int fd = reopen(files->tree, &open->file, true);
	if (fd < 0)
		return -1;
	fd_close(&open->file.fd);
	open->file.fd = fd;
	open->is_writable = true;
	return 0;
}

struct open_file *open_files_add(struct open_files *files, const struct tree_file *found,
				 bool writes)
{
	struct open_file *open = open_files_get(files, found->attributes.id);
	if (open) {
		open->file.attributes = found->attributes;
		open->file.path = found->path;
		open->file.is_protected |= found->is_protected;
		if (writes && open_files_make_writable(files, open) < 0)
			return NULL;
		return open;
	}
	scoped(tree_file) file = *found;
	file.fd = reopen(files->tree, found, writes);
	if (file.fd < 0)
		return NULL;
	return insert(files, &file, writes);
}
