#include "image/changes.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "image/paths.h"

/* A folder that has lost its name. It is kept until the layer's end, because a later entry may turn
 * out to be that folder, or one inside it, under another name. */
struct former_folder {
	char *key; /* where the base has it; empty for a folder of this layer's */
	struct name *folder;
	UT_hash_handle hh;
};

static struct former_folder *former_folders;

static char *key_of(const struct name *parent, const char *text)
{
	return xformat("%" PRIu32 "/%s", parent->inode, text);
}

static void set_aside(struct name *folder)
{
	if (!folder->is_set_aside) {
		struct former_folder *former = xzalloc(sizeof(*former));
		former->folder = folder;
		former->key =
			folder->is_from_base ? key_of(folder->parent, folder->text) : xstrdup("");
		HASH_ADD_KEYPTR(hh, former_folders, former->key, strlen(former->key), former);
	}
	folder->is_set_aside = true;
	name_detach(folder);
}

static int take_away(struct name *name, struct error *err)
{
	if (!name)
		return 0;
	if (!S_ISDIR(name->type))
		return name_remove(name, err);
	set_aside(name);
	return 0;
}

/* The folder that the base has under that name, wherever it is by now. */
static struct name *find_in_base(const struct name *parent, const char *text)
{
	auto_free char *key = key_of(parent, text);
	struct former_folder *former;
	HASH_FIND_STR(former_folders, key, former);
	if (former)
		return former->folder;
	struct name *name = name_find(parent, text);
	return name && name->is_from_base ? name : NULL;
}

/* A redirect is a path from the base's root, or a name in the same parent. `*found` is NULL if the
 * base has no such folder. */
static int find_redirected(struct name *parent, struct bytes redirect, struct name **found,
			   struct error *err)
{
	auto_free char *path = xformat("%.*s", (int)redirect.len, redirect.at);
	bool is_absolute = path[0] == '/';
	*found = is_absolute ? names_root() : parent;
	for (char *rest = path + is_absolute; *found && rest;) {
		if (name_open(*found, err) < 0)
			return -1;
		*found = find_in_base(*found, strsep(&rest, "/"));
	}
	return 0;
}

static bool contains(const struct name *outer, const struct name *name)
{
	while (name != outer && name != names_root())
		name = name->parent;
	return name == outer;
}

static int move_redirected(struct name *parent, const char *text, struct bytes redirect,
			   struct error *err)
{
	struct name *moved;
	if (find_redirected(parent, redirect, &moved, err) < 0)
		return -1;
	if (!moved)
		return 0;
	if (moved->is_set_aside && moved->parent)
		return error_set(err, ERR_INVALID, "it is a folder that has another name too");
	if (contains(moved, parent))
		return error_set(err, ERR_INVALID, "it is a folder that lies in itself");
	set_aside(moved);
	return name_attach(parent, text, moved, err);
}

static struct bytes attribute_of(const struct tar_entry *entry, const char *wanted)
{
	struct bytes attributes = buffer_bytes(&entry->attributes), value;
	for (const char *name; tar_next_attribute(&attributes, &name, &value);)
		if (text_equal(name, wanted))
			return value;
	return bytes_of("", 0);
}

/* Leaves under the name what the upper folder is to be merged with, if anything. */
static int prepare_folder(struct name *parent, const char *text, const struct tar_entry *entry,
			  struct error *err)
{
	bool is_opaque = bytes_equal(attribute_of(entry, OVERLAY_OPAQUE), bytes_of_text("y"));
	struct bytes redirect = attribute_of(entry, OVERLAY_REDIRECT);
	if (!is_opaque && !redirect.len)
		return 0;
	if (take_away(name_find(parent, text), err) < 0)
		return -1;
	return is_opaque ? 0 : move_redirected(parent, text, redirect, err);
}

int changes_apply(struct tar_entry *entry, const struct byte_source *contents, struct error *err)
{
	const char *text = path_last_part(entry->name);
	struct name *parent = path_enter_parent(entry->name, MAKE_FOLDERS, err);
	if (!parent)
		return -1;
	if (entry->type == TAR_FOLDER) {
		if (prepare_folder(parent, text, entry, err) < 0)
			return -1;
	} else if (take_away(name_find(parent, text), err) < 0) {
		return -1;
	}
	if (is_whiteout_device(entry))
		return 0;
	return path_put(parent, text, entry, contents, err);
}

int changes_end(struct error *err)
{
	struct former_folder *first = former_folders;
	HASH_CLEAR(hh, former_folders);
	/* A folder that has a name again may lie in one that goes, so it is forgotten first. */
	for (struct former_folder *former = first; former; former = former->hh.next) {
		former->folder->is_set_aside = false;
		if (former->folder->parent)
			former->folder = NULL;
	}
	int result = 0;
	for (struct former_folder *former = first, *next; former; former = next) {
		next = former->hh.next;
		if (former->folder && name_remove(former->folder, err) < 0)
			result = -1;
		free(former->key);
		free(former);
	}
	return result;
}
