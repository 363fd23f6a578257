#include "image/paths.h"

#include "base/alloc.h"
#include "base/text.h"

#define LINKS_FOLLOWED_MAX 40

struct walk {
	unsigned options, links_followed;
};

static struct name *walk_path(struct name *from, const char *path, struct walk *walk,
			      struct error *err);

static struct name *no_folder(const char *text, struct error *err)
{
	error_set(err, ERR_NOT_FOUND, "%.200s is not a folder", text);
	return NULL;
}

static struct name *follow(const struct name *link, struct walk *walk, struct error *err)
{
	if (walk->options & ONLY_OLD_LINKS && name_is_touched(link))
		return no_folder(link->text, err);
	if (walk->links_followed++ >= LINKS_FOLLOWED_MAX)
		return no_folder(link->text, err);
	scoped(buffer) target = { 0 };
	if (ext4_read(link->inode, TAR_NAME_MAX, &target, err) < 0)
		return NULL;
	return walk_path(link->parent, buffer_text(&target), walk, err);
}

/* Takes one step of a path. */
static struct name *walk_step(struct name *from, const char *text, struct walk *walk,
			      struct error *err)
{
	static const struct tar_entry implied = { TAR_FOLDER, .mode = 0755 };
	if (!S_ISDIR(from->type))
		return no_folder(from->text, err);
	if (text_among(text, STRINGS("", ".")))
		return from;
	if (text_equal(text, ".."))
		return from->parent;

	struct name *name = name_find(from, text);
	if (!name && walk->options & MAKE_FOLDERS)
		return name_create(from, text, &implied, NULL, err);
	if (!name)
		return no_folder(text, err);
	if (S_ISLNK(name->type))
		return follow(name, walk, err);
	if (S_ISDIR(name->type) && walk->options & MAKE_FOLDERS)
		name_touch(name);
	return name_open(name, err) < 0 ? NULL : name;
}

static struct name *walk_path(struct name *from, const char *path, struct walk *walk,
			      struct error *err)
{
	if (path[0] == '/')
		from = names_root();
	auto_free char *copy = xstrdup(path);
	for (char *rest = copy; from && rest;)
		from = walk_step(from, strsep(&rest, "/"), walk, err);
	return from;
}

struct name *path_resolve(const char *path, struct error *err)
{
	return walk_path(names_root(), path, &(struct walk){ 0 }, err);
}

const char *path_last_part(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

/* The parent's path keeps its last slash, so the walk ends only in a folder. */
struct name *path_enter_parent(const char *path, unsigned options, struct error *err)
{
	auto_free char *parent = xformat("%.*s", (int)(path_last_part(path) - path), path);
	return walk_path(names_root(), parent, &(struct walk){ options }, err);
}

/* Finds what a hard link names. NULL if that is nothing, or a folder. */
static const struct name *find_original(struct tar_entry *link)
{
	if (!tar_name_tidy(link->link))
		return NULL;
	struct error ignored;
	const struct name *folder = path_enter_parent(link->link, 0, &ignored);
	if (!folder)
		return NULL;
	const struct name *name = name_find(folder, path_last_part(link->link));
	return name && !S_ISDIR(name->type) ? name : NULL;
}

int path_put(struct name *folder, const char *text, struct tar_entry *entry,
	     const struct byte_source *contents, struct error *err)
{
	if (entry->type == TAR_HARD_LINK) {
		const struct name *original = find_original(entry);
		if (!original)
			return error_set(err, ERR_INVALID, "it is a link to no file");
		return name_link(folder, text, original, err);
	}
	struct name *old = name_find(folder, text);
	if (old && S_ISDIR(old->type) && entry->type == TAR_FOLDER) {
		name_touch(old);
		return ext4_replace_metadata(old->inode, entry, err);
	}
	if (old && name_remove(old, err) < 0)
		return -1;
	return name_create(folder, text, entry, contents, err) ? 0 : -1;
}

bool is_whiteout_device(const struct tar_entry *entry)
{
	return entry->type == TAR_CHARACTER_DEVICE && !entry->major && !entry->minor;
}
