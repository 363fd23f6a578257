#include "share/contents.h"

#include <errno.h>
#include <sys/stat.h>

#define FILE_SIZE_MAX ((uint64_t)COST_MAX)

/* A change of one file's size. Growth is charged ahead, and the rest once it is known. */
struct resizing {
	struct tree *tree;
	struct tree_file *file;
	int64_t charged; /* for the whole file */
};

static int resizing_begin(struct resizing *resizing, uint64_t size, uint64_t written)
{
	const struct share_attributes *before = &resizing->file->attributes;
	if (size > FILE_SIZE_MAX)
		return fail_with(EFBIG);
	int64_t cost_before = cost_of_contents(before->mode, before->size);
	resizing->charged = greater(cost_before, cost_of_contents(before->mode, size));
	return tree_charge(resizing->tree, resizing->charged - cost_before, written);
}

/* Returns `result`, which is that of the change, unless a later step fails. */
static int resizing_end(struct resizing *resizing, int result)
{
	struct tree *tree = resizing->tree;
	struct tree_file *file = resizing->file;
	int errnum = errno;
	/* A network file system sends what has been written at each close. */
	if (close(dup(file->fd)) < 0 && result == 0) {
		errnum = errno;
		result = -1;
	}
	tree->ops->note_file(tree, file->attributes.id, file->path);
	if (tree_describe(tree, file) < 0)
		return -1;
	int64_t cost = cost_of_contents(file->attributes.mode, file->attributes.size);
	tree_charge(tree, lesser(cost - resizing->charged, 0), 0);
	errno = errnum;
	return result;
}

int tree_write(struct tree *tree, struct tree_file *file, uint64_t *offset, bool appends,
	       struct bytes data)
{
	if (tree_describe(tree, file) < 0)
		return -1;
	if (appends)
		*offset = file->attributes.size;
	if (*offset > FILE_SIZE_MAX)
		return fail_with(EFBIG);
	struct resizing resizing = { tree, file };
	if (resizing_begin(&resizing, *offset + data.len, data.len) < 0)
		return -1;
	return resizing_end(&resizing, fd_write_at(file->fd, data, *offset));
}

int tree_truncate(struct tree *tree, struct tree_file *file, uint64_t size)
{
	if (tree_describe(tree, file) < 0)
		return -1;
	struct resizing resizing = { tree, file };
	if (resizing_begin(&resizing, size, 0) < 0)
		return -1;
	return resizing_end(&resizing, ftruncate(file->fd, (off_t)size));
}

int tree_allocate(struct tree *tree, struct tree_file *file, int mode, uint64_t offset,
		  uint64_t length)
{
	/* Blocks beyond a file's end would not count against a limit. */
	bool punches = mode == (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE);
	if (!punches && mode != 0 && mode != FALLOC_FL_ZERO_RANGE)
		return fail_with(EOPNOTSUPP);
	if (offset > FILE_SIZE_MAX || length > FILE_SIZE_MAX)
		return fail_with(EFBIG);
	if (tree_describe(tree, file) < 0)
		return -1;
	struct resizing resizing = { tree, file };
	if (resizing_begin(&resizing, punches ? 0 : offset + length, punches ? 0 : length) < 0)
		return -1;
	return resizing_end(&resizing, fallocate(file->fd, mode, (off_t)offset, (off_t)length));
}

static int finish_change(struct tree *tree, struct tree_file *file)
{
	tree->ops->note_file(tree, file->attributes.id, file->path);
	return tree_describe(tree, file);
}

int tree_set_owner_and_mode(struct tree *tree, struct tree_file *file,
			    const struct share_attributes *wanted)
{
	if (file->is_protected)
		return fail_with(EPERM);
	if (tree->ops->set_owner_and_mode(tree, file, wanted) < 0)
		return -1;
	return finish_change(tree, file);
}

int tree_set_times(struct tree *tree, struct tree_file *file, const struct timespec times[2])
{
	if (file->is_protected)
		return fail_with(EPERM);
	if (utimensat(file->fd, "", times, AT_EMPTY_PATH) < 0)
		return -1;
	return finish_change(tree, file);
}
