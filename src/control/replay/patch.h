/* Makes a unified diff of the text files among some differences. Both versions of each are copied
 * into a guest's memory, where the git of the guest's tools compares them. */
#pragma once

#include "control/replay/tree_diff.h"
#include "control/sandboxes/build_sandbox.h"

#define PATCH_FILES_MAX 200
#define PATCH_FILE_BYTES_MAX MIB(1)
#define PATCH_BYTES_MAX MIB(4)
/* Binary files count only against these two. */
#define PATCH_FILES_READ_MAX 2000
#define PATCH_BYTES_READ_MAX MIB(32)

struct patch_sources {
	struct file_link *before, *after;
	struct build_sandbox *worker;
	struct connections *connections;
	const char *workdir; /* its files come first; it has no slash at its end */
};

/* Leaves out binary files and what lies in `.git`. `is_cut` tells whether a limit left out more. */
int patch_make(const struct patch_sources *sources, const struct file_differences *files,
	       struct buffer *patch, bool *is_cut, struct error *err);
