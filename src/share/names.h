/* Makes, links, removes and renames the files of a share. It fails as share/tree.h does. */
#pragma once

#include "share/backend.h"

/* A name in a folder that tree_find has found. */
struct tree_name {
	const struct tree_file *folder;
	const char *name;
};

int tree_make(struct tree *tree, struct tree_name where, const struct new_file *wanted,
	      struct tree_file *made);
int tree_link(struct tree *tree, struct tree_file *file, struct tree_name where);
int tree_remove_name(struct tree *tree, struct tree_name where, bool is_folder);
/* `flags` are those of renameat2. `moved` is filled in. */
int tree_rename(struct tree *tree, struct tree_name from, struct tree_name to, unsigned flags,
		struct tree_file *moved);
