#include "image/copies.h"

#include <time.h>

#include "base/text.h"
#include "image/paths.h"

/* A guest makes these when it boots, so a file that is copied to one of them goes into it. */
int copies_begin(struct error *err)
{
	static const char *const folders[] = { "dev", "proc", "run", "sys", "tmp", "var" };
	FOREACH(text, folders) {
		if (name_find(names_root(), *text))
			continue;
		struct tar_entry entry = {
			.type = TAR_FOLDER,
			.mode = text_equal(*text, "tmp") ? 01777 : 0755,
			.modified = { time(NULL) },
		};
		if (!name_create(names_root(), *text, &entry, NULL, err))
			return -1;
	}
	return 0;
}

/* Programs such as fontconfig tell by a folder's time that their cache is stale. */
static int note_change(struct name *folder, struct error *err)
{
	if (folder->has_final_time)
		return 0;
	folder->has_final_time = true;
	return ext4_set_time(folder->inode, (struct timespec){ time(NULL) }, err);
}

/* A link to a folder stays, and the folder is what changes. */
static int merge_folder(const struct tar_entry *entry, struct error *err)
{
	struct name *folder = path_resolve(entry->name, err);
	if (!folder)
		return -1;
	if (!S_ISDIR(folder->type))
		return error_set(err, ERR_CONFLICT, "a folder cannot replace a file");
	folder->has_final_time = true;
	return ext4_set_metadata(folder->inode, entry, err);
}

int copies_apply(struct tar_entry *entry, const struct byte_source *contents, struct error *err)
{
	if (is_whiteout_device(entry))
		return error_set(err, ERR_INVALID, "a guest cannot have the device 0:0");
	const char *text = path_last_part(entry->name);
	struct name *parent = path_enter_parent(entry->name, MAKE_FOLDERS, err);
	if (!parent)
		return -1;
	const struct name *old = name_find(parent, text);
	if (old && entry->type == TAR_FOLDER)
		return merge_folder(entry, err);
	if (old && S_ISDIR(old->type))
		return error_set(err, ERR_CONFLICT, "a file cannot replace a folder");
	if (path_put(parent, text, entry, contents, err) < 0)
		return -1;
	name_find(parent, text)->has_final_time = true;
	return note_change(parent, err);
}
