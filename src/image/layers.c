#include "image/layers.h"

#include <limits.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/text.h"
#include "image/ext4.h"
#include "wire/imager_protocol.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define LINKS_FOLLOWED_MAX 40
#define DEPTH_MAX 1024

struct inode {
	uint32_t number, links;
	enum tar_type type;
	char *target;         /* of a symbolic link */
	struct inode *parent; /* of a folder, as are these */
	struct name *children;
	unsigned depth;
};

struct name {
	struct inode *inode;
	unsigned layer; /* the last that has touched it */
	UT_hash_handle hh;
	char text[];
};

static struct inode root = { EXT4_ROOT, 1, TAR_FOLDER, .parent = &root };
static unsigned layer;
static size_t name_count;

static struct name *find(const struct inode *folder, const char *text)
{
	struct name *name;
	HASH_FIND_STR(folder->children, text, name);
	return name;
}

static int add_name(struct inode *folder, const char *text, struct inode *inode, struct error *err)
{
	struct name *name = xzalloc(sizeof(*name) + strlen(text) + 1);
	*name = (struct name){ inode, layer };
	stpcpy(name->text, text);
	HASH_ADD_KEYPTR(hh, folder->children, name->text, strlen(text), name);
	if (strlen(text) > NAME_MAX || inode->depth > DEPTH_MAX)
		return error_set(err, ERR_INVALID, "its name is too long");
	if (++name_count > IMAGE_FILES_MAX)
		return error_set(err, ERR_TOO_LARGE, "the image has over %d files",
				 IMAGE_FILES_MAX);
	return 0;
}

/* The analyser cannot follow uthash's lists. */
// NOLINTBEGIN(clang-analyzer-unix.Malloc)
static int remove_name(struct inode *folder, struct name *name, struct error *err)
{
	struct inode *inode = name->inode;
	HASH_DEL(folder->children, name);
	free(name);
	name_count--;
	if (--inode->links)
		return ext4_set_links(inode->number, inode->links, err);
	int result = ext4_remove(inode->number, inode->type, err);
	while (result == 0 && inode->children)
		result = remove_name(inode, inode->children, err);
	free(inode->target);
	free(inode);
	return result;
}

static int hide_children(struct inode *folder, struct error *err);

/* A whiteout takes away only what the layers below have made. */
static int hide(struct inode *folder, struct name *name, struct error *err)
{
	if (name->layer < layer)
		return remove_name(folder, name, err);
	return hide_children(name->inode, err);
}

static int hide_children(struct inode *folder, struct error *err)
{
	for (struct name *name = folder->children, *next; name; name = next) {
		next = name->hh.next;
		if (hide(folder, name, err) < 0)
			return -1;
	}
	return 0;
}
// NOLINTEND(clang-analyzer-unix.Malloc)

static int create(struct inode *folder, const char *text, const struct tar_entry *entry,
		  const struct byte_source *contents, struct error *err)
{
	uint32_t number;
	if (ext4_add(entry, contents, &number, err) < 0)
		return -1;
	struct inode *inode = xzalloc(sizeof(*inode));
	*inode = (struct inode){
		.number = number,
		.links = 1,
		.type = entry->type,
		.parent = folder,
		.depth = folder->depth + 1,
	};
	if (entry->type == TAR_SYMLINK)
		inode->target = xstrdup(entry->link);
	return add_name(folder, text, inode, err);
}

struct walk {
	bool makes_folders, is_for_whiteout;
	unsigned links_followed;
};

static struct inode *enter(struct inode *folder, const char *path, struct walk *walk,
			   struct error *err);

static bool may_follow(const struct name *link, const struct walk *walk)
{
	/* A whiteout is about the layers below, where this layer's links lead nowhere. */
	if (walk->is_for_whiteout && link->layer == layer)
		return false;
	return walk->links_followed < LINKS_FOLLOWED_MAX;
}

/* Takes one step of a path. */
static struct inode *enter_child(struct inode *folder, const char *text, struct walk *walk,
				 struct error *err)
{
	static const struct tar_entry implied = { TAR_FOLDER, .mode = 0755 };
	if (text_among(text, STRINGS("", ".")))
		return folder;
	if (text_equal(text, ".."))
		return folder->parent;
	if (walk->makes_folders && !find(folder, text)) {
		if (create(folder, text, &implied, NULL, err) < 0)
			return NULL;
	}

	struct name *name = find(folder, text);
	if (name && name->inode->type == TAR_FOLDER) {
		if (walk->makes_folders)
			name->layer = layer;
		return name->inode;
	}
	if (name && name->inode->target && may_follow(name, walk)) {
		walk->links_followed++;
		return enter(folder, name->inode->target, walk, err);
	}
	error_set(err, ERR_NOT_FOUND, "%.200s is not a folder", text);
	return NULL;
}

static struct inode *enter(struct inode *folder, const char *path, struct walk *walk,
			   struct error *err)
{
	if (path[0] == '/')
		folder = &root;
	auto_free char *copy = xstrdup(path);
	for (char *rest = copy; folder && rest;)
		folder = enter_child(folder, strsep(&rest, "/"), walk, err);
	return folder;
}

/* Returns the folder that a path's last part, `*last`, is in. */
static struct inode *enter_parent(const char *path, bool makes_folders, const char **last,
				  struct error *err)
{
	const char *slash = strrchr(path, '/');
	*last = slash ? slash + 1 : path;
	auto_free char *parent = xformat("%.*s", (int)(*last - path), path);
	struct walk walk = {
		.makes_folders = makes_folders,
		.is_for_whiteout = text_after(*last, WHITEOUT) != NULL,
	};
	return enter(&root, parent, &walk, err);
}

/* Finds what a hard link names. NULL if that is nothing, or a folder. */
static struct inode *find_original(struct tar_entry *link)
{
	if (!tar_name_tidy(link->link))
		return NULL;
	const char *last;
	struct error ignored;
	struct inode *folder = enter_parent(link->link, false, &last, &ignored);
	if (!folder)
		return NULL;
	struct name *name = find(folder, last);
	if (!name || name->inode->type == TAR_FOLDER)
		return NULL;
	return name->inode;
}

static int add_hard_link(struct inode *folder, const char *text, struct tar_entry *entry,
			 struct error *err)
{
	struct inode *inode = find_original(entry);
	if (!inode)
		return error_set(err, ERR_INVALID, "it is a link to no file");
	inode->links++;
	if (ext4_set_links(inode->number, inode->links, err) < 0)
		return -1;
	struct name *old = find(folder, text);
	if (old && remove_name(folder, old, err) < 0)
		return -1;
	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it has a link more
	return add_name(folder, text, inode, err);
}

/* Returns the name that an entry takes away, or NULL if it is no whiteout. */
static const char *name_hidden_by(const struct tar_entry *entry, const char *text)
{
	const char *hidden = text_after(text, WHITEOUT);
	if (hidden)
		return hidden;
	/* This is how overlayfs writes a whiteout, and how the guest would read it. */
	if (entry->type == TAR_CHARACTER_DEVICE && !entry->major && !entry->minor)
		return text;
	return NULL;
}

/* A folder is merged with one of its name. Anything else replaces what has that name. */
static int add_entry(struct inode *folder, const char *text, struct tar_entry *entry,
		     const struct byte_source *contents, struct error *err)
{
	if (entry->type == TAR_HARD_LINK)
		return add_hard_link(folder, text, entry, err);
	struct name *old = find(folder, text);
	if (old && old->inode->type == TAR_FOLDER && entry->type == TAR_FOLDER) {
		old->layer = layer;
		return ext4_replace_metadata(old->inode->number, entry, err);
	}
	if (old && remove_name(folder, old, err) < 0)
		return -1;
	return create(folder, text, entry, contents, err);
}

static int apply(struct tar_entry *entry, const struct byte_source *contents, struct error *err)
{
	if (!tar_name_tidy(entry->name))
		return error_set(err, ERR_INVALID, "its name has '..' in it");
	if (!entry->name[0]) {
		if (entry->type != TAR_FOLDER)
			return error_set(err, ERR_INVALID, "the root is not a folder");
		return ext4_replace_metadata(EXT4_ROOT, entry, err);
	}
	if (entry->type == TAR_SYMLINK && !entry->link[0])
		return error_set(err, ERR_INVALID, "it is a link to nothing");

	const char *text;
	struct inode *folder = enter_parent(entry->name, true, &text, err);
	if (!folder) {
		/* Below what is no folder, a whiteout has nothing to hide. */
		if (err->kind == ERR_NOT_FOUND && text_after(text, WHITEOUT))
			return 0;
		return -1;
	}
	if (text_equal(text, OPAQUE))
		return hide_children(folder, err);
	const char *hidden = name_hidden_by(entry, text);
	if (!hidden)
		return add_entry(folder, text, entry, contents, err);
	struct name *old = find(folder, hidden);
	if (!old)
		return 0;
	return hide(folder, old, err);
}

int layers_add(const struct byte_source *archive, struct error *err)
{
	struct tar_reader reader = { *archive };
	struct byte_source contents = tar_contents(&reader);
	scoped(tar_entry) entry = { 0 };
	layer++;
	for (;;) {
		int found = tar_next(&reader, &entry, err);
		if (found < 0)
			return -1;
		if (!found)
			return flow_drain(archive, err);
		if (apply(&entry, &contents, err) < 0)
			return error_wrap(err, "%.200s", entry.name);
	}
}

static int write_folder(const struct inode *folder, struct error *err)
{
	scoped(listing) listing = { 0 };
	uint32_t links = 2;
	listing_add(&listing, ".", folder->number, TAR_FOLDER);
	listing_add(&listing, "..", folder->parent->number, TAR_FOLDER);
	for (const struct name *name = folder->children; name; name = name->hh.next) {
		listing_add(&listing, name->text, name->inode->number, name->inode->type);
		if (name->inode->type != TAR_FOLDER)
			continue;
		links++;
		if (write_folder(name->inode, err) < 0)
			return -1;
	}
	if (ext4_fill_folder(folder->number, &listing, err) < 0)
		return -1;
	return ext4_set_links(folder->number, links, err);
}

int layers_finish(struct error *err)
{
	return write_folder(&root, err);
}
