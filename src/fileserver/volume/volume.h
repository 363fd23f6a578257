/* A volume as a share. Its folder holds the guests' tree as `files` (metadata.h), the ledger
 * (ledger.h), and the files that are open but have no name (held.h). */
#pragma once

#include "share/tree.h"

struct volume_options {
	bool is_read_only;
	uint64_t limit, reserve, era; /* see wire/fileserver_protocol.h */
};

/* Lays out an empty folder. `top` is borrowed. It returns NULL with errno set. */
struct tree *volume_open(int top, const struct volume_options *options);
void volume_close(struct tree *tree); /* NULL is fine */

uint64_t volume_used(const struct tree *tree); /* as of the last tree_begin */
