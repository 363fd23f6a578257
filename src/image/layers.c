#include "image/layers.h"

#include "image/changes.h"
#include "image/copies.h"
#include "image/names.h"
#include "image/oci.h"

static int apply_to_root(enum layer_kind kind, const struct tar_entry *entry, struct error *err)
{
	if (entry->type != TAR_FOLDER)
		return error_set(err, ERR_INVALID, "the root is not a folder");
	return kind == LAYER_OF_COPIES ? 0 : ext4_replace_metadata(EXT4_ROOT, entry, err);
}

static int apply(enum layer_kind kind, struct tar_entry *entry, const struct byte_source *contents,
		 struct error *err)
{
	static int (*const appliers[LAYER_KINDS])(struct tar_entry *, const struct byte_source *,
						  struct error *) = {
		[LAYER_OF_OCI] = oci_apply,
		[LAYER_OF_CHANGES] = changes_apply,
		[LAYER_OF_COPIES] = copies_apply,
	};
	if (!tar_name_tidy(entry->name))
		return error_set(err, ERR_INVALID, "its name has '..' in it");
	if (!entry->name[0])
		return apply_to_root(kind, entry, err);
	if (entry->type == TAR_SYMLINK && !entry->link[0])
		return error_set(err, ERR_INVALID, "it is a link to nothing");
	return appliers[kind](entry, contents, err);
}

static int apply_all(enum layer_kind kind, const struct byte_source *archive, struct error *err)
{
	struct tar_reader reader = { *archive };
	struct byte_source contents = tar_contents(&reader);
	scoped(tar_entry) entry = { 0 };
	for (;;) {
		int found = tar_next(&reader, &entry, err);
		if (found < 0)
			return -1;
		if (!found)
			return flow_drain(archive, err);
		if (apply(kind, &entry, &contents, err) < 0)
			return error_wrap(err, "%.200s", entry.name);
	}
}

int layers_add(enum layer_kind kind, const struct byte_source *archive, struct error *err)
{
	names_begin_layer();
	if (apply_all(kind, archive, err) < 0)
		return -1;
	return kind == LAYER_OF_CHANGES ? changes_end(err) : 0;
}
