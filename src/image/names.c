#include "image/names.h"

#include <limits.h>

#include "base/alloc.h"
#include "wire/imager_protocol.h"

#define DEPTH_MAX 1024

static struct name root;
static unsigned layer;
static size_t name_count;

int names_begin(bool has_base, struct error *err)
{
	root = (struct name){
		.inode = EXT4_ROOT,
		.type = S_IFDIR,
		.parent = &root,
		.is_unread = has_base,
		.is_changed = !has_base,
	};
	name_count = 0;
	return name_open(&root, err);
}

struct name *names_root(void)
{
	return &root;
}

void names_begin_layer(void)
{
	layer++;
}

void name_touch(struct name *name)
{
	name->layer = layer;
}

bool name_is_touched(const struct name *name)
{
	return name->layer == layer;
}

struct name *name_find(const struct name *folder, const char *text)
{
	struct name *name;
	HASH_FIND_STR(folder->children, text, name);
	return name;
}

static struct name *name_new(uint32_t inode, mode_t type)
{
	struct name *name = xzalloc(sizeof(*name));
	*name = (struct name){ .inode = inode, .type = type };
	name_count++;
	return name;
}

static void insert(struct name *folder, const char *text, struct name *name)
{
	free(name->text);
	name->text = xstrdup(text);
	name->parent = folder;
	name->depth = folder->depth + 1;
	HASH_ADD_KEYPTR(hh, folder->children, name->text, strlen(text), name);
}

static void add_name_of_base(void *folder, const char *text, uint32_t inode, mode_t type)
{
	struct name *name = name_new(inode, type);
	name->is_unread = name->is_from_base = S_ISDIR(type);
	insert(folder, text, name);
}

int name_open(struct name *folder, struct error *err)
{
	if (!folder->is_unread)
		return 0;
	folder->is_unread = false;
	return ext4_list(folder->inode, add_name_of_base, folder, err);
}

int name_attach(struct name *folder, const char *text, struct name *detached, struct error *err)
{
	insert(folder, text, detached);
	name_touch(detached);
	folder->is_changed = true;
	detached->is_changed = true; /* a folder names its parent */
	if (strlen(text) > NAME_MAX || detached->depth > DEPTH_MAX)
		return error_set(err, ERR_INVALID, "its name is too long");
	if (name_count > IMAGE_FILES_MAX)
		return error_set(err, ERR_TOO_LARGE, "the image has over %d files",
				 IMAGE_FILES_MAX);
	return name_open(detached, err);
}

/* The analyser cannot follow uthash's lists. */
// NOLINTBEGIN(clang-analyzer-unix.Malloc)
void name_detach(struct name *name)
{
	struct name *folder = take(name->parent);
	if (!folder)
		return;
	HASH_DEL(folder->children, name);
	folder->is_changed = true;
	name->is_from_base = false;
}

int name_remove(struct name *name, struct error *err)
{
	if (name_open(name, err) < 0)
		return -1;
	while (name->children)
		if (name_remove(name->children, err) < 0)
			return -1;
	uint32_t inode = name->inode;
	name_detach(name);
	free(name->text);
	free(name);
	name_count--;
	return ext4_unlink(inode, err);
}
// NOLINTEND(clang-analyzer-unix.Malloc)

struct name *name_create(struct name *folder, const char *text, const struct tar_entry *entry,
			 const struct byte_source *contents, struct error *err)
{
	uint32_t inode;
	if (ext4_add(entry, contents, &inode, err) < 0)
		return NULL;
	struct name *name = name_new(inode, tar_file_type(entry->type));
	return name_attach(folder, text, name, err) < 0 ? NULL : name;
}

int name_link(struct name *folder, const char *text, const struct name *original, struct error *err)
{
	/* The original may be the very name that is replaced, or lie below it. */
	uint32_t inode = original->inode;
	mode_t type = original->type;
	if (ext4_link(inode, err) < 0)
		return -1;
	struct name *old = name_find(folder, text);
	if (old && name_remove(old, err) < 0)
		return -1;
	return name_attach(folder, text, name_new(inode, type), err);
}

static int write_folder(const struct name *folder, struct error *err)
{
	scoped(listing) listing = { 0 };
	listing_add(&listing, ".", folder->inode, S_IFDIR);
	listing_add(&listing, "..", folder->parent->inode, S_IFDIR);
	for (const struct name *name = folder->children; name; name = name->hh.next)
		listing_add(&listing, name->text, name->inode, name->type);
	return ext4_fill_folder(folder->inode, &listing, err);
}

static int write_changed_folders(const struct name *folder, struct error *err)
{
	for (const struct name *name = folder->children; name; name = name->hh.next)
		if (S_ISDIR(name->type) && write_changed_folders(name, err) < 0)
			return -1;
	return folder->is_changed ? write_folder(folder, err) : 0;
}

int names_finish(struct error *err)
{
	return write_changed_folders(&root, err);
}
