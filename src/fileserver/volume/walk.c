#include "fileserver/volume/walk.h"

#include <sys/stat.h>

#include "base/file.h"
#include "share/backend.h"

#define DEPTH_MAX 1024

enum walking { WALK_FAILED = -1, WALK_STOPPED, WALK_GOES_ON };

struct walk {
	struct tree *tree;
	enum walking (*visit)(struct walk *, const struct tree_file *);
	struct buffer *path; /* of the file being visited; after a stop it stays */
	int64_t cost;
	uint64_t wanted_id;
};

static enum walking walk_folder(struct walk *walk, const struct tree_file *folder, int depth);

static enum walking walk_name(struct walk *walk, const struct tree_file *folder, const char *name,
			      int depth)
{
	scoped(tree_file) file = TREE_FILE_CLOSED;
	if (tree_look_up(walk->tree, folder, name, &file) < 0)
		return WALK_FAILED;
	size_t folder_length = walk->path->len;
	buffer_printf(walk->path, "%s%s", depth ? "/" : "", name);
	enum walking walking = walk->visit(walk, &file);
	if (walking == WALK_GOES_ON && S_ISDIR(file.attributes.mode))
		walking = walk_folder(walk, &file, depth + 1);
	if (walking == WALK_GOES_ON)
		walk->path->len = folder_length;
	return walking;
}

static enum walking walk_folder(struct walk *walk, const struct tree_file *folder, int depth)
{
	if (depth > DEPTH_MAX)
		return fail_with(ENAMETOOLONG);
	scoped(strings) names = { 0 };
	struct error err;
	if (folder_list(folder->fd, ".", &names, &err) < 0)
		return fail_with(err.errnum);
	enum walking walking = WALK_GOES_ON;
	for (size_t i = 0; i < names.count && walking == WALK_GOES_ON; i++)
		walking = walk_name(walk, folder, names.items[i], depth);
	return walking;
}

static enum walking walk_all(struct walk *walk)
{
	const struct tree_file root = { .fd = walk->tree->root, .path = "" };
	return walk_folder(walk, &root, 0);
}

/* Each of a file's names bears a share of its contents. */
static enum walking add_cost(struct walk *walk, const struct tree_file *file)
{
	const struct share_attributes *attributes = &file->attributes;
	int64_t names = S_ISDIR(attributes->mode) ? 1 : greater(attributes->links, 1);
	int64_t contents = cost_of_contents(attributes->mode, attributes->size);
	walk->cost += COST_OF_NAME + (contents + names - 1) / names;
	walk->cost = lesser(walk->cost, COST_MAX);
	return WALK_GOES_ON;
}

int volume_count_cost(struct tree *tree, int64_t *cost)
{
	scoped(buffer) path = { 0 };
	struct walk walk = { tree, add_cost, &path };
	if (walk_all(&walk) == WALK_FAILED)
		return -1;
	*cost = walk.cost;
	return 0;
}

static enum walking stop_if_wanted(struct walk *walk, const struct tree_file *file)
{
	return file->attributes.id == walk->wanted_id ? WALK_STOPPED : WALK_GOES_ON;
}

int volume_search(struct tree *tree, uint64_t id, struct buffer *path)
{
	struct walk walk = { tree, stop_if_wanted, path, .wanted_id = id };
	return walk_all(&walk) == WALK_STOPPED ? 0 : fail_with(ESTALE);
}
