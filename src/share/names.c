#include "share/names.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"

static int check_name(struct tree *tree, struct tree_name where, uint32_t mode)
{
	if (!tree_name_is_valid(where.name))
		return fail_with(EINVAL);
	if (strlen(where.name) > NAME_MAX)
		return fail_with(ENAMETOOLONG);
	bool leads_on = S_ISDIR(mode) || S_ISLNK(mode);
	if (tree_protects(tree, where.folder, where.name,
			  leads_on ? CHANGE_OF_SUBTREE : CHANGE_OF_NAME))
		return fail_with(EPERM);
	return 0;
}

static void note_name(struct tree *tree, struct tree_name where)
{
	tree->ops->note_name(tree, where.folder->attributes.id, where.name);
}

static void refund(struct tree *tree, int64_t cost)
{
	int saved = errno;
	tree_charge(tree, -cost, 0);
	errno = saved;
}

static int check_new_file(const struct new_file *wanted)
{
	switch (wanted->mode & S_IFMT) {
	case S_IFLNK:
		if (!wanted->target || !wanted->target[0])
			return fail_with(ENOENT);
		return strlen(wanted->target) < PATH_MAX ? 0 : fail_with(ENAMETOOLONG);
	case S_IFREG:
	case S_IFDIR:
	case S_IFIFO:
	case S_IFSOCK:
	case S_IFCHR:
	case S_IFBLK:
		return 0;
	default:
		return fail_with(EINVAL);
	}
}

int tree_make(struct tree *tree, struct tree_name where, const struct new_file *wanted,
	      struct tree_file *made)
{
	if (check_new_file(wanted) < 0)
		return -1;
	/* A new folder is empty, so nothing below it changes. */
	if (check_name(tree, where, S_ISDIR(wanted->mode) ? S_IFREG : wanted->mode) < 0)
		return -1;
	uint64_t size = S_ISLNK(wanted->mode) ? strlen(wanted->target) : 0;
	int64_t cost = COST_OF_NAME + cost_of_contents(wanted->mode, size);
	if (tree_charge(tree, cost, (uint64_t)cost) < 0)
		return -1;
	if (tree->ops->make(tree, where.folder, where.name, wanted, made) < 0) {
		refund(tree, cost);
		return -1;
	}
	note_name(tree, where);
	return 0;
}

/* linkat would follow links on the way to its source, so the source's folder is opened first. */
static int link_by_path(struct tree *tree, const char *path, struct tree_name where)
{
	const char *slash = strrchr(path, '/');
	scoped(buffer) folder_path = { 0 };
	buffer_add(&folder_path, bytes_of(path, slash ? (size_t)(slash - path) : 0));
	auto_fd int folder = tree_open_beneath(tree->root, buffer_text(&folder_path), O_PATH);
	if (folder < 0)
		return -1;
	return linkat(folder, slash ? slash + 1 : path, where.folder->fd, where.name, 0);
}

int tree_link(struct tree *tree, struct tree_file *file, struct tree_name where)
{
	if (check_name(tree, where, file->attributes.mode) < 0)
		return -1;
	if (file->is_protected || S_ISDIR(file->attributes.mode))
		return fail_with(EPERM);
	if (tree->ops->check_link && tree->ops->check_link(tree, file) < 0)
		return -1;
	if (tree_charge(tree, COST_OF_NAME, COST_OF_NAME) < 0)
		return -1;
	if (link_by_path(tree, file->path, where) < 0) {
		refund(tree, COST_OF_NAME);
		return -1;
	}
	note_name(tree, where);
	tree->ops->note_file(tree, file->attributes.id, file->path);
	return tree_describe(tree, file);
}

/* A file that is about to lose a name. */
struct removal {
	struct tree *tree;
	struct share_attributes attributes; /* the id is 0 if there is none */
	bool is_held;
};

static int removal_begin(struct removal *removal, struct tree_name where)
{
	struct tree *tree = removal->tree;
	const struct share_attributes *file = &removal->attributes;
	if (!tree->ops->hold || S_ISDIR(file->mode) || file->links != 1)
		return 0;
	if (tree->ops->hold(tree, where.folder->fd, where.name, file->id) < 0)
		return -1;
	removal->is_held = true;
	return 0;
}

static void removal_succeed(struct removal *removal, struct tree_name where)
{
	const struct share_attributes *file = &removal->attributes;
	refund(removal->tree, COST_OF_NAME + (S_ISDIR(file->mode) ? COST_OF_BLOCK : 0));
	removal->tree->ops->note_file(removal->tree, file->id, where.name);
}

static void removal_clear(struct removal *removal)
{
	int saved = errno;
	if (removal->is_held)
		removal->tree->ops->release(removal->tree, removal->attributes.id);
	errno = saved;
}

/* It leaves no descriptor open, for which NFS would put off the removal. */
static int describe_name(struct tree *tree, struct tree_name where,
			 struct share_attributes *attributes)
{
	scoped(tree_file) file = TREE_FILE_CLOSED;
	if (tree_look_up(tree, where.folder, where.name, &file) < 0)
		return -1;
	*attributes = file.attributes;
	return 0;
}

int tree_remove_name(struct tree *tree, struct tree_name where, bool is_folder)
{
	scoped(removal) removal = { tree };
	if (describe_name(tree, where, &removal.attributes) < 0)
		return -1;
	/* Only an empty folder can be removed, so nothing below it changes. */
	if (check_name(tree, where, is_folder ? S_IFREG : removal.attributes.mode) < 0)
		return -1;
	if (removal_begin(&removal, where) < 0)
		return -1;
	if (unlinkat(where.folder->fd, where.name, is_folder ? AT_REMOVEDIR : 0) < 0)
		return -1;
	note_name(tree, where);
	removal_succeed(&removal, where);
	return 0;
}

static int check_both_names(struct tree *tree, struct tree_name from, struct tree_name to,
			    uint32_t mode)
{
	if (check_name(tree, from, mode) < 0)
		return -1;
	return check_name(tree, to, mode);
}

int tree_rename(struct tree *tree, struct tree_name from, struct tree_name to, unsigned flags,
		struct tree_file *moved)
{
	if (flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE))
		return fail_with(EINVAL);
	if (tree_look_up(tree, from.folder, from.name, moved) < 0)
		return -1;
	scoped(removal) removal = { tree };
	const struct share_attributes *other = &removal.attributes;
	if (describe_name(tree, to, &removal.attributes) < 0 && errno != ENOENT)
		return -1;
	if (check_both_names(tree, from, to, moved->attributes.mode) < 0)
		return -1;
	if (other->id && check_both_names(tree, from, to, other->mode) < 0)
		return -1;

	bool replaces = other->id && other->id != moved->attributes.id && !flags;
	if (replaces && removal_begin(&removal, to) < 0)
		return -1;
	if (renameat2(from.folder->fd, from.name, to.folder->fd, to.name, flags) < 0)
		return -1;
	note_name(tree, from);
	note_name(tree, to);
	tree->ops->note_file(tree, moved->attributes.id, to.name);
	if (replaces)
		removal_succeed(&removal, to);
	return tree_describe(tree, moved);
}
