#include "image/oci.h"

#include "base/text.h"
#include "image/paths.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

static int hide_children(struct name *folder, struct error *err);

/* A whiteout takes away only what the layers below have made. */
static int hide(struct name *name, struct error *err)
{
	if (!name)
		return 0;
	if (!name_is_touched(name))
		return name_remove(name, err);
	return hide_children(name, err);
}

static int hide_children(struct name *folder, struct error *err)
{
	if (name_open(folder, err) < 0)
		return -1;
	for (struct name *name = folder->children, *next; name; name = next) {
		next = name->hh.next;
		if (hide(name, err) < 0)
			return -1;
	}
	return 0;
}

static int apply_whiteout(const char *path, struct error *err)
{
	/* A whiteout is about the layers below, where this layer's links lead nowhere. Below what
	 * is no folder, it has nothing to hide. */
	struct name *folder = path_enter_parent(path, MAKE_FOLDERS | ONLY_OLD_LINKS, err);
	if (!folder)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	const char *text = path_last_part(path);
	if (text_equal(text, OPAQUE))
		return hide_children(folder, err);
	return hide(name_find(folder, text_after(text, WHITEOUT)), err);
}

int oci_apply(struct tar_entry *entry, const struct byte_source *contents, struct error *err)
{
	const char *text = path_last_part(entry->name);
	if (text_after(text, WHITEOUT))
		return apply_whiteout(entry->name, err);
	struct name *folder = path_enter_parent(entry->name, MAKE_FOLDERS, err);
	if (!folder)
		return -1;
	if (is_whiteout_device(entry))
		return hide(name_find(folder, text), err);
	return path_put(folder, text, entry, contents, err);
}
