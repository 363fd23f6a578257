/* Changes the contents and attributes of a share's files. It fails as share/tree.h does, and
 * leaves the file's attributes renewed. */
#pragma once

#include "share/backend.h"

/* `file` is open for writing in these three. An append sets `offset` to where the data went. */
int tree_write(struct tree *tree, struct tree_file *file, uint64_t *offset, bool appends,
	       struct bytes data);
int tree_truncate(struct tree *tree, struct tree_file *file, uint64_t size);
int tree_allocate(struct tree *tree, struct tree_file *file, int mode, uint64_t offset,
		  uint64_t length);

/* Takes the permissions, the user and the group from `wanted`. */
int tree_set_owner_and_mode(struct tree *tree, struct tree_file *file,
			    const struct share_attributes *wanted);
int tree_set_times(struct tree *tree, struct tree_file *file, const struct timespec times[2]);
