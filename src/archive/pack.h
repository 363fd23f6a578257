/* Writes files and folders as tar, in order of name. It blocks. */
#pragma once

#include <sys/stat.h>

#include "archive/tar.h"

enum pack_choice { PACK_IT, PACK_ONLY_BELOW, PACK_NOTHING };

/* The caller sets every member but `inodes`, which starts as NULL. */
struct packer {
	struct byte_sink sink;
	/* Decides on each entry, and may change it. Without it everything is packed. */
	enum pack_choice (*choose)(void *context, struct tar_entry *entry);
	void *context;
	/* The tree is an overlay's upper folder, and what it hides or renames is packed too. */
	bool is_upper_folder;
	/* The tree has whole overlays in it, which must work again where it is unpacked. */
	bool holds_overlays;
	struct packed_inode *inodes;
};

void packer_clear(struct packer *packer);

/* `path`, from `dir`, goes in as `name`. No link is followed at its end, and sockets are left
 * out. pack_one takes a folder without its contents. */
int pack_one(struct packer *packer, int dir, const char *path, const char *name, struct error *err);
int pack_tree(struct packer *packer, int dir, const char *path, const char *name,
	      struct error *err);

/* The name under which `docker cp` would copy a path: its last, or "." for a folder's contents. */
void pack_name_of(const char *path, char name[static TAR_NAME_MAX]);
